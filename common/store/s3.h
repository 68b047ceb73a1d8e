/* Declarations private to the S3 store. */
#pragma once
#include "aws/s3.h"
#include "store/backend.h"

struct s3_client {
	struct aws *aws;
	struct s3_bucket *bucket;
};

extern const struct upload_ops s3_uploads;

struct store *store_open_s3(const char *url, struct error *err);
/* `required_permissions` is for the hint after a 403. Frees the request's headers. */
MUST_CHECK int store_s3_send(struct store *store, struct s3_request *request,
			     const char *required_permissions, struct aws_reply *reply,
			     struct error *err);
void store_s3_add_encryption(const struct store *store, struct list *headers);
bool store_s3_has_custom_endpoint(const struct store *store);
