/* A service that speaks AWS's JSON protocol, as Glue and DynamoDB do. Threads may share one. */
#pragma once
#include "aws/aws.h"

/* Set the first group; the rest starts as 0. */
struct json_service {
	const char *name;    /* "glue" */
	const char *target;  /* what precedes an action: "AWSGlue" */
	const char *version; /* of the protocol: "1.1" */

	struct aws *aws;
	char *region, *url;
};

/* A NULL `region` is the user's own, which must be set. Release the service after a failure too. */
MUST_CHECK int json_service_open(struct json_service *s, const char *region, struct error *err);
void json_service_release(struct json_service *s);
/* As aws_call(); the body of a success stays text. `cancel` may be NULL. */
MUST_CHECK int json_service_call(const struct json_service *s, const char *action,
				 const json_t *parameters, const atomic_bool *cancel,
				 struct aws_reply *reply, struct error *err);
