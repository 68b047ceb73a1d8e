/* The keys of the role that an ECS task, an EKS pod or an EC2 instance runs as. */
#include "aws/providers.h"
#include "base/calendar.h"
#include "base/env.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"
#include "http/retry.h"
#include "http/url.h"

#include <arpa/inet.h>

#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

static bool may_use_cleartext_http(const char *url)
{
	static const char *const agents[] = {"localhost", "[::1]", "169.254.170.2",
					     "169.254.170.23", "[fd00:ec2::23]"};
	char *host = url_get_host(url);
	struct in_addr address;

	if (!host)
		return false;
	char *port = strrchr(host, ':');
	if (port && !strchr(port, ']'))
		*port = '\0';
	bool allowed = inet_pton(AF_INET, host, &address) == 1 &&
		       ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
	for (size_t i = 0; i < ARRAY_LENGTH(agents); i++)
		allowed = allowed || strcasecmp(host, agents[i]) == 0;
	free(host);
	return allowed;
}

char *aws_get_container_url(struct error *err)
{
	const char *relative = env_get_text("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	char *url = relative ? xasprintf("http://169.254.170.2%s", relative)
			     : xstrdup(env_get_text_or("AWS_CONTAINER_CREDENTIALS_FULL_URI", ""));

	if (text_starts_with(url, "https://") || may_use_cleartext_http(url))
		return url;
	free(url);
	error_set(err, ERR_FAILED,
		  "AWS_CONTAINER_CREDENTIALS_%s_URI must use https, or name loopback or the ECS or "
		  "EKS agent",
		  relative ? "RELATIVE" : "FULL");
	return NULL;
}

static int fetch_keys(const struct http_request *request, struct aws_keys *keys, struct error *err)
{
	struct http_reply reply = {0};
	json_t *json = NULL;
	int rc = -1;

	if (http_call(&http_unauthenticated_service, request, &reply, err) == 0 &&
	    (json = json_parse(reply.body.data, reply.body.length, err)))
		rc = aws_keys_from_json(json, keys, err);
	json_decref(json);
	http_reply_release(&reply);
	return rc;
}

int aws_keys_from_container(struct aws_keys *keys, struct error *err)
{
	const char *token_file = env_get_text("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");

	if (!env_get_text("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") &&
	    !env_get_text("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
		return 0;
	char *token = token_file
			      ? text_read_value(token_file, err)
			      : xstrdup_or_null(env_get_text("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
	char *url = token || !token_file ? aws_get_container_url(err) : NULL;
	struct http_request request = {
		.url = url, .no_proxy = true, .timeout = 2 * SECOND, .max_attempts = 3};

	if (token)
		http_add_header(&request.headers, "Authorization: %s", token);
	int rc = url ? fetch_keys(&request, keys, err) : -1;
	list_release(&request.headers);
	free(url);
	free(token);
	return rc < 0 ? error_wrap(err, "the container's role") : rc;
}

/* Returns the reply's one value, to free, or NULL. */
static char *get_metadata_value(struct http_request request, const char *origin, const char *path,
				struct error *err)
{
	char *url = xasprintf("%s%s", origin, path), *value = NULL;
	struct http_reply reply = {0};

	request.url = url;
	if (http_call(&http_unauthenticated_service, &request, &reply, err) == 0 &&
	    !(value = text_copy_trimmed(buf_get_text(&reply.body))))
		error_set(err, ERR_NOT_FOUND, "the reply is empty");
	http_reply_release(&reply);
	free(url);
	return value;
}

/* Most machines have no such service, so the timeout is short. */
static char *start_session(const char *origin, struct error *err)
{
	struct http_request request = {
		.method = "PUT", .no_proxy = true, .timeout = SECOND, .max_attempts = 2};

	list_append(&request.headers, "x-aws-ec2-metadata-token-ttl-seconds: 21600");
	char *session = get_metadata_value(request, origin, "/latest/api/token", err);
	list_release(&request.headers);
	return session;
}

static int fetch_role_keys(const char *origin, const char *session, struct aws_keys *keys,
			   struct error *err)
{
	struct http_request request = {.no_proxy = true, .timeout = 2 * SECOND, .max_attempts = 5};
	int rc;

	http_add_header(&request.headers, "x-aws-ec2-metadata-token: %s", session);
	char *role = get_metadata_value(request, origin, ROLES_PATH, err);
	if (role) {
		char *url = xasprintf("%s" ROLES_PATH "%s", origin, role);

		request.url = url;
		rc = fetch_keys(&request, keys, err);
		free(url);
	} else {
		rc = err->kind == ERR_NOT_FOUND ? 0 : -1;
	}
	list_release(&request.headers);
	free(role);
	return rc;
}

int aws_keys_from_instance(const struct aws_settings *settings, struct aws_keys *keys,
			   struct error *err)
{
	if (env_is_true("AWS_EC2_METADATA_DISABLED"))
		return 0;
	char *origin = aws_get_metadata_endpoint(settings, err);
	char *session = origin ? start_session(origin, err) : NULL;
	int rc = 0;

	if (session)
		rc = fetch_role_keys(origin, session, keys, err);
	else if (err->kind == ERR_INTERRUPTED || err->kind == ERR_USAGE)
		rc = -1;
	if (rc == 0) {
		log_verbose("no EC2 role: %s", err->message);
		error_clear(err);
	}
	free(session);
	free(origin);
	return rc < 0 ? error_wrap(err, "the instance's role") : rc;
}
