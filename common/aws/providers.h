/* Where AWS keys come from. A provider returns 1 with `keys`, 0 if it does not apply, or -1. One
 * that applies and fails ends the search, since the next might be another identity. */
#pragma once
#include "aws/settings.h"
#include "aws/sigv4.h"

/* Tries each provider, in botocore's order. Returns 0 with `keys`, or -1. */
MUST_CHECK int aws_find_keys(const struct aws_settings *settings, struct aws_keys *keys,
			     struct error *err);

/* `role` has a profile's role_arn, role_session_name, external_id and duration_seconds. */
MUST_CHECK int aws_assume_role(const struct aws_settings *settings, const json_t *role,
			       struct aws_keys *source, struct aws_keys *keys, struct error *err);
/* The same, with the role's web_identity_token_file as proof. */
MUST_CHECK int aws_assume_web_role(const struct aws_settings *settings, const json_t *role,
				   struct aws_keys *keys, struct error *err);
MUST_CHECK int aws_keys_from_sso(const struct aws_settings *settings, const json_t *profile,
				 struct aws_keys *keys, struct error *err);
MUST_CHECK int aws_keys_from_container(struct aws_keys *keys, struct error *err);
MUST_CHECK int aws_keys_from_instance(const struct aws_settings *settings, struct aws_keys *keys,
				      struct error *err);

/* The container's credentials URL, to free. Rejects cleartext HTTP to any host but the known ones.
 */
char *aws_get_container_url(struct error *err);
