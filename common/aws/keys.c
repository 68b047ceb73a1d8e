#include "aws/keys.h"

#include "base/calendar.h"
#include "base/memory.h"

struct aws_keys aws_keys_copy(const struct aws_keys *keys)
{
	return (struct aws_keys){xstrdup(keys->id), xstrdup(keys->secret),
				 xstrdup_or_null(keys->token), keys->expires};
}

void aws_keys_release(struct aws_keys *keys)
{
	free(keys->id);
	free(keys->secret);
	free(keys->token);
	*keys = (struct aws_keys){0};
}

static const char *get_either_text(const json_t *json, const char *name, const char *other_name)
{
	const char *text = json_get_text(json, name);

	return text && *text ? text : json_get_text(json, other_name);
}

int aws_keys_from_json(const json_t *json, struct aws_keys *keys, struct error *err)
{
	const char *id = get_either_text(json, "AccessKeyId", "accessKeyId");
	const char *secret = get_either_text(json, "SecretAccessKey", "secretAccessKey");
	const char *token = get_either_text(json, "SessionToken", "sessionToken");
	const char *expiry = json_get_text(json, "Expiration");
	int64_t expires = json_get_int(json, "expiration", 0);

	if (!id || !secret)
		return error_set(err, ERR_FAILED, "AccessKeyId or SecretAccessKey is missing");
	/* Without a time that we can read, the service will say when they have expired. */
	if (!parse_instant(expiry, &expires))
		expires = expires > 0 && expires < LATEST_TIME / MILLISECOND ? expires * MILLISECOND
									     : 0;
	*keys = (struct aws_keys){xstrdup(id), xstrdup(secret),
				  xstrdup_or_null(token ? token : json_get_text(json, "Token")),
				  expires};
	return 1;
}
