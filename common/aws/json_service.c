#include "aws/json_service.h"

#include "base/memory.h"

int json_service_open(struct json_service *s, const char *region, struct error *err)
{
	if (!(s->aws = aws_open(err)))
		return -1;
	const struct aws_settings *settings = aws_get_settings(s->aws);
	/* Unlike S3, these services do not redirect: a default would select another catalog. */
	if (!region && !settings->has_region) {
		error_set(err, ERR_USAGE, "no AWS region is set for the service '%s'", s->name);
		return error_add_hint(err, "set AWS_REGION or the profile's region to one such as "
					   "eu-west-1");
	}
	s->region = xstrdup(region ? region : settings->region);
	if (region && !aws_is_region(region))
		return error_set(err, ERR_USAGE, "'%s' is not a region such as eu-west-1", region);
	char *endpoint = aws_get_endpoint(settings, s->name, s->name, s->region, err);
	if (!endpoint)
		return -1;
	s->url = xasprintf("%s/", endpoint);
	free(endpoint);
	return 0;
}

void json_service_release(struct json_service *s)
{
	aws_free(s->aws);
	free(s->region);
	free(s->url);
}

static void add_access_hint(const struct json_service *s, const char *action, struct error *err)
{
	/* Only AWS's message distinguishes a Lake Formation denial from an IAM denial. */
	if (!strstr(err->message, "Lake Formation")) {
		error_add_hint(err, "these credentials need %s:%s in %s", s->name, action,
			       s->region);
		return;
	}
	error_add_hint(
		err,
		"Lake Formation denied %s in %s, which no IAM policy overrides: with 'aws "
		"lakeformation grant-permissions', grant CREATE_TABLE on the database, DESCRIBE, "
		"ALTER, INSERT and DELETE on the table, and DATA_LOCATION_ACCESS on its location",
		action, s->region);
	error_add_hint(err,
		       "a database or table that does not exist can give the same error: check "
		       "its name and region");
}

int json_service_call(const struct json_service *s, const char *action, const json_t *parameters,
		      const atomic_bool *cancel, struct aws_reply *reply, struct error *err)
{
	const struct aws_call call = {
		.service = s->name,
		.region = s->region,
		.get_keys = aws_get_keys,
		.context = s->aws,
	};
	struct buf body = {0};

	buf_add_json(&body, parameters);
	struct http_request request = {
		.method = "POST",
		.url = s->url,
		.body = {.data = body.data, .length = body.length},
		.ca_file = aws_get_settings(s->aws)->ca_file,
		.cancel = cancel,
	};
	http_add_header(&request.headers, "Content-Type: application/x-amz-json-%s", s->version);
	http_add_header(&request.headers, "X-Amz-Target: %s.%s", s->target, action);
	int rc = aws_call(&call, &request, reply, err);
	if (aws_code_is(reply, "AccessDeniedException"))
		add_access_hint(s, action, err);
	list_release(&request.headers);
	buf_release(&body);
	return rc;
}
