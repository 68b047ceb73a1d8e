/* The user's AWS settings and keys. Any number of threads may share one `struct aws`. */
#pragma once
#include "aws/call.h"
#include "aws/settings.h"

struct aws;

/* Reads the settings; keys are looked up when first needed. See diffsync-credentials(7). */
struct aws *aws_open(struct error *err);
void aws_free(struct aws *aws); /* accepts NULL */
const struct aws_settings *aws_get_settings(const struct aws *aws);
/* The `get_keys` of a call whose context is a `struct aws`. Renews temporary keys before they
 * expire. */
MUST_CHECK int aws_get_keys(void *aws, bool renew, struct aws_keys *keys, struct error *err);
