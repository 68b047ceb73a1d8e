/* Workload identity federation: another system's proof of who we are, exchanged for a token. */
#include "aws/aws.h"
#include "base/calendar.h"
#include "base/env.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "gcp/credentials.h"
#include "http/url.h"

#define TOKEN_TYPE "urn:ietf:params:oauth:token-type:"
#define PROGRAM_TIMEOUT_MS 30000
#define MAX_PROGRAM_TIMEOUT_MS 120000

/* Each function named for the subject returns the subject token, to free, or NULL. */

static char *get_subject_member(const json_t *json, const char *member, struct error *err)
{
	const char *token = json_string_value(json_object_get(json, member ? member : ""));

	if (!token)
		error_set(err, ERR_FAILED, "the JSON has no member \"%s\"", member ? member : "");
	return xstrdup_or_null(token);
}

static char *parse_subject_text(const json_t *source, struct buf *text, struct error *err)
{
	if (strlen(buf_get_text(text)) < text->length) {
		error_set(err, ERR_FAILED, "the token is not UTF-8 (it may be UTF-16)");
		return NULL;
	}
	if (!json_has_text(source, "format.type", "json")) {
		char *token = text_copy_trimmed(buf_get_text(text));

		if (!token)
			error_set(err, ERR_FAILED, "the token is empty");
		return token;
	}
	json_t *json = json_parse(text->data, text->length, err);
	const char *member = json_get_text(source, "format.subject_token_field_name");
	char *token = json ? get_subject_member(json, member, err) : NULL;
	json_decref(json);
	return token;
}

static char *read_subject_file(const json_t *source, struct error *err)
{
	const char *path = json_get_text(source, "file");
	struct buf text = {0};
	char *token = NULL;

	if (io_read_file(path, &text, MIB, err) == 0 &&
	    !(token = parse_subject_text(source, &text, err)))
		error_wrap(err, "cannot use '%s'", path);
	buf_release(&text);
	return token;
}

static bool is_cleartext_http(const char *url)
{
	return text_starts_with(url, "http://");
}

static char *fetch_subject_url(const json_t *source, struct error *err)
{
	struct http_request request = {.url = json_get_text(source, "url"), .reply_limit = MIB};
	struct http_reply reply = {0};
	const char *name;
	json_t *value;
	char *token = NULL;

	/* Only a service on this machine hands out tokens without TLS. */
	request.no_proxy = is_cleartext_http(request.url);
	json_object_foreach(json_object_get(source, "headers"), name, value)
		if (json_is_string(value))
			http_add_header(&request.headers, "%s: %s", name, json_string_value(value));
	if (http_call(&http_unauthenticated_service, &request, &reply, err) < 0 ||
	    !(token = parse_subject_text(source, &reply.body, err))) {
		char *shown = url_redact(request.url);

		error_wrap(err, "cannot use %s", shown);
		free(shown);
	}
	http_reply_release(&reply);
	list_release(&request.headers);
	return token;
}

static char *parse_subject_response(const struct buf *text, struct error *err)
{
	json_t *json = json_parse(text->data, text->length, err);
	const char *message = json_get_text(json, "message");
	bool is_saml = json_has_text(json, "token_type", TOKEN_TYPE "saml2");
	char *token = NULL;

	if (!json)
		return NULL;
	if (json_get_int(json, "version", 0) != 1)
		error_set(err, ERR_FAILED, "the response's \"version\" is not 1");
	else if (!json_is_true(json_object_get(json, "success")))
		error_set(err, ERR_FAILED, "the program reports: %s",
			  message ? message : "no success");
	else if (json_get_int(json, "expiration_time", INT64_MAX) <= time_get_now() / SECOND)
		error_set(err, ERR_FAILED, "the token has expired");
	else
		token = get_subject_member(json, is_saml ? "saml_response" : "id_token", err);
	json_decref(json);
	return token;
}

/* What the program left in its output file last time, if that is still good. */
static char *read_subject_cache(const char *path)
{
	struct buf text = {0};
	struct error ignored;
	char *token = NULL;

	if (path && io_read_file(path, &text, MIB, &ignored) == 0)
		token = parse_subject_response(&text, &ignored);
	buf_release(&text);
	return token;
}

static void add_setting(struct list *settings, const char *name, const char *value)
{
	if (!value)
		return;
	char *setting = xasprintf("GOOGLE_EXTERNAL_ACCOUNT_%s=%s", name, value);
	list_append(settings, setting);
	free(setting);
}

static char *run_subject_program(const json_t *info, const json_t *program, struct error *err)
{
	const char *cache = json_get_text(program, "output_file");
	int64_t timeout_ms = json_get_int(program, "timeout_millis", PROGRAM_TIMEOUT_MS);
	char *token;

	if (strcmp(env_get_text_or("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", ""), "1") != 0) {
		error_set(err, ERR_FAILED, "the credentials ask to run a program");
		error_add_hint(
			err, "if you trust them, set GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1");
		return NULL;
	}
	if ((token = read_subject_cache(cache)))
		return token;
	if (timeout_ms <= 0 || timeout_ms > MAX_PROGRAM_TIMEOUT_MS)
		timeout_ms = MAX_PROGRAM_TIMEOUT_MS;

	struct list settings = {0};
	struct buf output = {0};
	char *account = gcp_get_impersonated_account(info);
	add_setting(&settings, "AUDIENCE", json_get_text(info, "audience"));
	add_setting(&settings, "TOKEN_TYPE", json_get_text(info, "subject_token_type"));
	add_setting(&settings, "INTERACTIVE", "0");
	add_setting(&settings, "IMPERSONATED_EMAIL", account);
	add_setting(&settings, "OUTPUT_FILE", cache);
	if (command_capture_output(json_get_text(program, "command"), &settings,
				   timeout_ms * MILLISECOND, &output, err) == 0 &&
	    !(token = parse_subject_response(&output, err)))
		error_wrap(err, "cannot use the program's output");
	free(account);
	buf_release(&output);
	list_release(&settings);
	return token;
}

static char *serialize_signed_request(const struct http_request *request)
{
	json_t *headers = json_array();
	struct buf text = {0}, escaped = {0};

	for (size_t i = 0; i < request->headers.count; i++) {
		const char *line = request->headers.items[i];
		size_t name = strcspn(line, ":");

		json_array_append_new(headers, json_pack("{ss% ss}", "key", line, name, "value",
							 line + name + strlen(": ")));
	}
	json_t *json = json_pack("{ss ss so}", "url", request->url, "method", request->method,
				 "headers", headers);
	buf_add_json(&text, json);
	url_add_escaped(&escaped, buf_get_text(&text));
	json_decref(json);
	buf_release(&text);
	return buf_detach(&escaped);
}

static char *substitute_region(const char *pattern, const char *region)
{
	const char *placeholder = strstr(pattern, "{region}");

	return placeholder ? xasprintf("%.*s%s%s", (int)(placeholder - pattern), pattern, region,
				       placeholder + strlen("{region}"))
			   : xstrdup(pattern);
}

/* A signed request for GetCallerIdentity, which Google sends to learn who we are. The keys come
 * from the whole AWS chain, where Google's libraries know only variables and EC2. */
static char *sign_aws_subject(const char *audience, const char *url_pattern, struct error *err)
{
	struct aws *aws = aws_open(err);
	struct aws_keys keys = {0};
	char hash[SHA256_HEX_BUFFER_SIZE], *token = NULL;

	if (aws && aws_get_keys(aws, false, &keys, err) == 0) {
		const char *region = aws_get_settings(aws)->region;
		const struct sigv4 signing = {&keys, "sts", region, compute_sha256_hex(hash, "", 0),
					      time_get_now()};
		char *url = substitute_region(url_pattern, region);
		struct http_request request = {.method = "POST", .url = url};

		http_add_header(&request.headers, "x-goog-cloud-target-resource: %s", audience);
		if (sigv4_sign(&signing, &request, err) == 0)
			token = serialize_signed_request(&request);
		list_release(&request.headers);
		free(url);
	}
	aws_keys_release(&keys);
	aws_free(aws);
	return token;
}

static char *get_subject_token(const json_t *info, struct error *err)
{
	const json_t *source = json_object_get(info, "credential_source");
	const char *aws_url = json_get_text(source, "regional_cred_verification_url");

	if (json_has_text(source, "environment_id", "aws1") && aws_url)
		return sign_aws_subject(json_get_text(info, "audience"), aws_url, err);
	if (json_get_text(source, "file"))
		return read_subject_file(source, err);
	if (json_get_text(source, "executable.command"))
		return run_subject_program(info, json_object_get(source, "executable"), err);
	if (json_get_text(source, "url") && !json_get_member(source, "environment_id"))
		return fetch_subject_url(source, err);
	error_set(err, ERR_FAILED, "\"credential_source\" names no file, URL, executable or aws1");
	return NULL;
}

int gcp_fetch_external_token(const struct gcp_credentials *self, struct gcp_token *token,
			     struct error *err)
{
	char *subject = get_subject_token(self->info, err);
	const char *user_project = json_get_text(self->info, "workforce_pool_user_project");
	struct buf form = {0}, options = {0};

	if (!subject)
		return error_wrap(err, "no subject token");
	if (user_project) {
		json_t *json = json_pack("{ss}", "userProject", user_project);

		buf_add_json(&options, json);
		json_decref(json);
	}
	form_add(&form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
	form_add(&form, "requested_token_type", TOKEN_TYPE "access_token");
	form_add(&form, "audience", json_get_text(self->info, "audience"));
	form_add(&form, "scope", GCP_SCOPE);
	form_add(&form, "subject_token_type", json_get_text(self->info, "subject_token_type"));
	form_add(&form, "subject_token", subject);
	form_add(&form, "options", user_project ? buf_get_text(&options) : NULL);
	int rc = gcp_token_exchange(json_get_text(self->info, "token_url"), &form,
				    "check that the workload identity provider in \"audience\" "
				    "exists, and that its conditions allow this identity",
				    token, err);
	buf_release(&options);
	buf_release(&form);
	free(subject);
	return rc;
}
