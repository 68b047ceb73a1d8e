/* An AWS access key. */
#pragma once
#include "base/json.h"

/* Starts as {0}, and owns its strings. */
struct aws_keys {
	char *id, *secret;
	char *token;	 /* NULL unless the keys are temporary */
	int64_t expires; /* 0 for never */
};

struct aws_keys aws_keys_copy(const struct aws_keys *keys);
void aws_keys_release(struct aws_keys *keys);
/* Reads keys in any of the formats that AWS's services and credential_process use. */
MUST_CHECK int aws_keys_from_json(const json_t *json, struct aws_keys *keys, struct error *err);
