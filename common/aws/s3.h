/* Requests to one S3 bucket, in whichever region it turns out to be. Threads may share one. */
#pragma once
#include "aws/aws.h"

struct s3_bucket;

/* Borrows `aws` and `name`. */
struct s3_bucket *s3_bucket_new(struct aws *aws, const char *name);
void s3_bucket_free(struct s3_bucket *bucket); /* accepts NULL */

struct s3_request {
	const char *key;		  /* "" for the bucket itself */
	const char *query;		  /* encoded, from its '?' on; or NULL */
	const char *repeated;		  /* if the reply is an XML list, the name of its items */
	const char *required_permissions; /* the permissions, for the hint after a 403 */
	bool has_checksum;		  /* as in an aws_call */
	struct http_request http;	  /* all but the URL */
};

/* As aws_call(). Frees the request's headers. */
MUST_CHECK int s3_send(struct s3_bucket *bucket, struct s3_request *request,
		       struct aws_reply *reply, struct error *err);
/* The URL of the request for a bucket in `region`, to free, or NULL. */
char *s3_build_url(const struct aws_settings *settings, const char *bucket, const char *region,
		   const struct s3_request *request, struct error *err);
