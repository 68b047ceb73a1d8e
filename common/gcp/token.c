/* Access tokens for keys, gcloud users, impersonated accounts and the instance's account. */
#include "base/calendar.h"
#include "base/env.h"
#include "base/memory.h"
#include "cli/log.h"
#include "gcp/credentials.h"
#include "gcp/jwt.h"
#include "http/url.h"

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define DEFAULT_LIFETIME_SECONDS 3600
#define METADATA_MAX_ATTEMPTS 3
#define METADATA_TIMEOUT (3 * SECOND)

struct token_call {
	const char *hint;
	json_t *json;
};

static bool is_transient_oauth_error(const char *code)
{
	return code && (!strcmp(code, "internal_failure") || !strcmp(code, "server_error") ||
			!strcmp(code, "temporarily_unavailable"));
}

static enum retry_action classify_token_reply(void *token_call, const struct http_reply *reply,
					      struct error *err)
{
	struct token_call *call = token_call;

	json_decref(call->json);
	call->json = json_loadb(reply->body.data, reply->body.length, 0, NULL);
	if (http_is_success(reply))
		return RETRY_ACTION_DONE;
	const char *code = json_get_text(call->json, "error");
	const char *description =
		json_get_text(call->json, code ? "error_description" : "error.message");
	if (code && description)
		error_set(err, ERR_FAILED, "%s (%s)", description, code);
	else if (code || description)
		error_set(err, ERR_FAILED, "%s", code ? code : description);
	else
		error_set(err, ERR_FAILED, "the server answered HTTP %d", reply->status);
	if (http_status_is_transient(reply->status) || is_transient_oauth_error(code))
		return RETRY_ACTION_REPEAT;
	if (description && strstr(description, "reasonable timeframe"))
		error_add_hint(err, "this machine's clock is wrong: set it, for example with NTP");
	else
		error_add_hint(err, "%s", call->hint);
	return RETRY_ACTION_STOP;
}

/* The impersonation service uses other member names. */
static int read_token(const json_t *json, struct gcp_token *token, struct error *err)
{
	const char *text = json_get_text(json, "access_token");
	const char *expiry = json_get_text(json, "expireTime");
	int64_t seconds = json_get_int(json, "expires_in", DEFAULT_LIFETIME_SECONDS), expires;

	if (!text && !(text = json_get_text(json, "accessToken")))
		return error_set(err, ERR_FAILED, "the reply holds no access token");
	if (parse_instant(expiry, &expires))
		seconds = (expires - time_get_now()) / SECOND;
	if (seconds < 0 || seconds > DAY / SECOND)
		seconds = DEFAULT_LIFETIME_SECONDS; /* if that is too long, a 401 will say so */
	*token = (struct gcp_token){xstrdup(text), seconds * SECOND};
	return 0;
}

/* Frees the request's headers. */
static int request_token(struct http_request *request, const char *hint, struct gcp_token *token,
			 struct error *err)
{
	struct token_call call = {.hint = hint};
	const struct http_service service = {.classify_response = classify_token_reply,
					     .context = &call};
	struct http_reply reply = {0};
	int rc = http_call(&service, request, &reply, err);

	if (rc == 0)
		rc = read_token(call.json, token, err);
	json_decref(call.json);
	http_reply_release(&reply);
	list_release(&request->headers);
	return rc;
}

int gcp_token_exchange(const char *url, const struct buf *form, const char *hint,
		       struct gcp_token *token, struct error *err)
{
	struct http_request request = {
		.method = "POST",
		.url = url ? url : TOKEN_URL,
		.body = {.data = form->data, .length = form->length},
	};

	list_append(&request.headers, "Content-Type: application/x-www-form-urlencoded");
	return request_token(&request, hint, token, err);
}

int gcp_fetch_key_token(const struct gcp_credentials *self, struct gcp_token *token,
			struct error *err)
{
	json_int_t now = time_get_now() / SECOND;
	json_t *claims =
		json_pack("{ss ss ss sI sI}", "iss", self->identity, "scope", GCP_SCOPE, "aud",
			  TOKEN_URL, "iat", now, "exp", now + DEFAULT_LIFETIME_SECONDS);
	char *jwt = jwt_sign(claims, json_get_text(self->info, "private_key"),
			     json_get_text(self->info, "private_key_id"), err);
	struct buf form = {0};

	json_decref(claims);
	if (!jwt)
		return -1;
	form_add(&form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
	form_add(&form, "assertion", jwt);
	int rc = gcp_token_exchange(json_get_text(self->info, "token_uri"), &form,
				    "the key may have expired, or it or its account been disabled "
				    "or deleted: make a new one with "
				    "'gcloud iam service-accounts keys create'",
				    token, err);
	buf_release(&form);
	free(jwt);
	return rc;
}

int gcp_fetch_user_token(const struct gcp_credentials *self, struct gcp_token *token,
			 struct error *err)
{
	static const char *const fields[] = {"client_id", "client_secret", "refresh_token"};
	struct buf form = {0};

	form_add(&form, "grant_type", "refresh_token");
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
		form_add(&form, fields[i], json_get_text(self->info, fields[i]));
	int rc = gcp_token_exchange(json_get_text(self->info, "token_uri"), &form,
				    "sign in again with 'gcloud auth application-default login'",
				    token, err);
	buf_release(&form);
	return rc;
}

char *gcp_get_impersonated_account(const json_t *info)
{
	const char *url = json_get_text(info, IMPERSONATION_URL);

	if (!url)
		return NULL;
	/* It ends in /ACCOUNT:generateAccessToken. */
	const char *last = strrchr(url, '/') ? strrchr(url, '/') + 1 : url;
	char *account = xstrndup(last, strcspn(last, ":"));
	form_decode(account);
	return account;
}

int gcp_fetch_impersonated_token(const struct gcp_credentials *self, struct gcp_token *token,
				 struct error *err)
{
	struct gcp_token source;

	if (self->source->fetch(self->source, &source, err) < 0)
		return error_wrap(err, "cannot sign in as %s", self->source->identity);

	char *lifetime = xasprintf(
		"%llds", (long long)json_get_int(
				 self->info, "service_account_impersonation.token_lifetime_seconds",
				 DEFAULT_LIFETIME_SECONDS));
	json_t *requested = json_pack("{s[s] ss sO*}", "scope", GCP_SCOPE, "lifetime", lifetime,
				      "delegates", json_object_get(self->info, "delegates"));
	char *hint = xasprintf("check that %s exists, and grant %s %s on it", self->identity,
			       self->source->identity,
			       self->source->is_federated ? "roles/iam.workloadIdentityUser"
							  : "roles/iam.serviceAccountTokenCreator");
	struct buf body = {0};
	buf_add_json(&body, requested);
	struct http_request request = {
		.method = "POST",
		.url = json_get_text(self->info, IMPERSONATION_URL),
		.body = {.data = body.data, .length = body.length},
	};
	list_append(&request.headers, "Content-Type: application/json");
	http_add_header(&request.headers, "Authorization: Bearer %s", source.text);
	int rc = request_token(&request, hint, token, err);
	buf_release(&body);
	json_decref(requested);
	free(hint);
	free(lifetime);
	free(source.text);
	return rc;
}

/* Returns the URL, to free. */
static char *build_metadata_request(struct http_request *request, const char *entry)
{
	char *url =
		xasprintf("http://%s/computeMetadata/v1/%s",
			  env_get_text_or("GCE_METADATA_HOST", "metadata.google.internal"), entry);

	*request = (struct http_request){.url = url, .no_proxy = true, .reply_limit = MIB};
	list_append(&request->headers, "Metadata-Flavor: Google");
	return url;
}

int gcp_fetch_metadata_server_token(const struct gcp_credentials *self, struct gcp_token *token,
				    struct error *err)
{
	struct http_request request;
	char *url = build_metadata_request(&request, "instance/service-accounts/default/token");
	int rc = request_token(&request,
			       "attach a service account to this machine, or set "
			       "GOOGLE_APPLICATION_CREDENTIALS",
			       token, err);

	(void)self;
	free(url);
	return rc;
}

int gcp_find_metadata_server(char **project, struct error *err)
{
	struct http_request request;
	struct http_reply reply = {0};
	char *url = build_metadata_request(&request, "project/project-id");

	/* Most machines have no such server, so this cannot wait as other requests do. */
	request.timeout = METADATA_TIMEOUT;
	request.max_attempts = METADATA_MAX_ATTEMPTS;
	int rc = http_call(&http_unauthenticated_service, &request, &reply, err);
	const char *flavor = http_get_header(&reply, "Metadata-Flavor");
	int found = flavor && strcmp(flavor, "Google") == 0;
	if (found && rc == 0)
		*project = xstrdup(buf_get_text(&reply.body));
	http_reply_release(&reply);
	list_release(&request.headers);
	free(url);
	if (err->kind == ERR_INTERRUPTED || err->kind == ERR_USAGE)
		return -1;
	if (!found)
		log_verbose("no metadata server: %s", rc < 0 ? err->message : "another answered");
	error_clear(err);
	return found;
}
