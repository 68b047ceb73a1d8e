/* Temporary keys for a role, from STS or from an IAM Identity Center (SSO) login. */
#include "aws/call.h"
#include "aws/providers.h"
#include "base/calendar.h"
#include "base/encode.h"
#include "base/env.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/url.h"

#include <openssl/sha.h>

static int copy_source_keys(void *source, bool renew, struct aws_keys *keys, struct error *err)
{
	(void)renew;
	(void)err;
	*keys = aws_keys_copy(source);
	return 0;
}

static void add_role_fields(struct buf *form, const char *action, const json_t *role)
{
	const char *session = json_get_text(role, "role_session_name");

	form_add(form, "Action", action);
	form_add(form, "Version", "2011-06-15");
	form_add(form, "RoleArn", json_get_text(role, "role_arn"));
	form_add(form, "RoleSessionName", session ? session : "diffsync");
	form_add(form, "DurationSeconds", json_get_text(role, "duration_seconds"));
}

/* `form` holds the action's own fields. Without a `source` the request is not signed. */
static int call_sts(const struct aws_settings *settings, const char *action, const json_t *role,
		    struct buf *form, struct aws_keys *source, struct aws_keys *keys,
		    struct error *err)
{
	char *url = aws_get_endpoint(settings, "sts", "sts", settings->region, err);
	const struct aws_call call = {
		.service = "sts",
		.region = settings->region,
		.get_keys = source ? copy_source_keys : NULL,
		.context = source,
		.returns_xml = true,
	};
	struct http_request request = {.method = "POST", .url = url, .ca_file = settings->ca_file};
	struct aws_reply reply = {0};
	char *result = xasprintf("%sResponse.%sResult.Credentials", action, action);
	int rc = -1;

	add_role_fields(form, action, role);
	request.body = (struct http_body){.data = form->data, .length = form->length};
	list_append(&request.headers, "Content-Type: application/x-www-form-urlencoded");
	if (url && aws_call(&call, &request, &reply, err) == 0)
		rc = aws_keys_from_json(json_get_member(reply.document, result), keys, err);
	if (aws_code_is(&reply, "AccessDenied"))
		error_add_hint(err, "the role's trust policy must allow sts:%s to this identity",
			       action);
	aws_reply_release(&reply);
	list_release(&request.headers);
	free(result);
	free(url);
	return rc < 0 ? error_wrap(err, "cannot assume %s", json_get_text(role, "role_arn")) : rc;
}

int aws_assume_role(const struct aws_settings *settings, const json_t *role,
		    struct aws_keys *source, struct aws_keys *keys, struct error *err)
{
	struct buf form = {0};

	form_add(&form, "ExternalId", json_get_text(role, "external_id"));
	int rc = call_sts(settings, "AssumeRole", role, &form, source, keys, err);
	buf_release(&form);
	return rc;
}

int aws_assume_web_role(const struct aws_settings *settings, const json_t *role,
			struct aws_keys *keys, struct error *err)
{
	struct buf form = {0};

	if (!json_get_text(role, "role_arn"))
		return error_set(err, ERR_FAILED,
				 "a web identity token needs AWS_ROLE_ARN or role_arn");
	char *token = text_read_value(json_get_text(role, "web_identity_token_file"), err);
	if (!token)
		return -1;
	form_add(&form, "WebIdentityToken", token);
	int rc = call_sts(settings, "AssumeRoleWithWebIdentity", role, &form, NULL, keys, err);
	buf_release(&form);
	free(token);
	return rc;
}

/* What `aws sso login` saved for a session's name or, in the older form, a start URL. */
static json_t *read_sso_login(const char *name, struct error *err)
{
	unsigned char digest[SHA_DIGEST_LENGTH];
	char hex[2 * SHA_DIGEST_LENGTH + 1];
	struct buf text = {0};
	json_t *login = NULL;

	SHA1((const unsigned char *)name, strlen(name), digest);
	*put_hex(hex, digest, sizeof(digest)) = '\0';
	char *relative_path = xasprintf(".aws/sso/cache/%s.json", hex),
	     *path = get_home_path(relative_path);
	if (io_read_file(path ? path : relative_path, &text, MIB, err) == 0)
		login = json_parse(text.data, text.length, err);
	if (!login)
		error_wrap(err, "no SSO login");
	buf_release(&text);
	free(path);
	free(relative_path);
	return login;
}

static int call_sso(const struct aws_settings *settings, const json_t *profile, const char *region,
		    const json_t *login, struct aws_keys *keys, struct error *err)
{
	const char *token = json_get_text(login, "accessToken");
	const char *expiry = json_get_text(login, "expiresAt");
	int64_t expires;

	if (!token || (parse_instant(expiry, &expires) && expires < time_get_now()))
		return error_set(err, ERR_FAILED, "the SSO login has expired");
	char *origin = aws_get_endpoint(settings, "sso", "portal.sso", region, err);
	if (!origin)
		return -1;

	struct buf url = {0};
	buf_printf(&url, "%s/federation/credentials", origin);
	url_add_query(&url, "role_name", json_get_text(profile, "sso_role_name"));
	url_add_query(&url, "account_id", json_get_text(profile, "sso_account_id"));
	struct http_request request = {.url = buf_get_text(&url), .ca_file = settings->ca_file};
	struct aws_reply reply = {0};
	json_t *json = NULL;
	int rc = -1;
	http_add_header(&request.headers, "x-amz-sso_bearer_token: %s", token);
	if (aws_call(&(struct aws_call){.service = "sso"}, &request, &reply, err) == 0 &&
	    (json = json_parse(reply.http.body.data, reply.http.body.length, err)))
		rc = aws_keys_from_json(json_get_member(json, "roleCredentials"), keys, err);
	json_decref(json);
	aws_reply_release(&reply);
	list_release(&request.headers);
	buf_release(&url);
	free(origin);
	return rc;
}

int aws_keys_from_sso(const struct aws_settings *settings, const json_t *profile,
		      struct aws_keys *keys, struct error *err)
{
	const char *session = json_get_text(profile, "sso_session");
	const json_t *portal =
		session ? aws_get_config_section(settings, "sso-session", session) : profile;
	const char *start_url = json_get_text(portal, "sso_start_url");
	const char *region = json_get_text(portal, "sso_region");

	if (!start_url || !region || !json_get_member(profile, "sso_account_id") ||
	    !json_get_member(profile, "sso_role_name")) {
		error_set(err, ERR_FAILED,
			  "SSO needs sso_start_url, sso_region, sso_account_id and sso_role_name");
		return error_add_hint(err, "run 'aws configure sso'");
	}
	json_t *login = read_sso_login(session ? session : start_url, err);
	int rc = login ? call_sso(settings, profile, region, login, keys, err) : -1;
	json_decref(login);
	return rc < 0 && err->kind != ERR_RETRY ? error_add_hint(err, "run 'aws sso login'") : rc;
}
