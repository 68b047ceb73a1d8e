#include "gcp/gcp.h"

#include "base/calendar.h"
#include "base/env.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"
#include "gcp/credentials.h"
#include "http/url.h"

#include <pthread.h>

#define RENEWAL_MARGIN (225 * SECOND)

struct gcp {
	struct gcp_credentials *credentials;
	char *project, *bigquery_origin, *storage_origin;
	const char *quota_project;

	pthread_mutex_t lock;
	char *token;
	uint64_t tokens_fetched;
	int64_t renew_at;
	/* Threads that queued behind a fetch share its failure, and do not each wait out an outage.
	 */
	struct error failure;
	int64_t failed_at;
};

struct gcp_call_context {
	struct gcp *gcp;
	struct gcp_reply *reply;
	bool needs_json;
	uint64_t token_used;
};

static char *get_origin(const char *variable, const char *default_url, struct error *err)
{
	return url_normalize_endpoint(env_get_text_or(variable, default_url), variable, err);
}

static char *choose_project(const struct gcp_credentials *credentials)
{
	const char *named = env_get_text_or(
		"GOOGLE_CLOUD_PROJECT", env_get_text_or("GCLOUD_PROJECT", credentials->project));

	return named ? xstrdup(named) : gcloud_get_project();
}

struct gcp *gcp_open(struct error *err)
{
	struct gcp *gcp = xcalloc(1, sizeof(*gcp));

	pthread_mutex_init(&gcp->lock, NULL);
	gcp->bigquery_origin =
		get_origin("DIFFSYNC_BIGQUERY_URL", "https://bigquery.googleapis.com", err);
	gcp->storage_origin = get_origin("DIFFSYNC_GCS_URL", "https://storage.googleapis.com", err);
	if (gcp->bigquery_origin && gcp->storage_origin)
		gcp->credentials = gcp_credentials_find(err);
	if (!gcp->credentials) {
		gcp_free(gcp);
		return NULL;
	}
	gcp->project = choose_project(gcp->credentials);
	gcp->quota_project =
		env_get_text_or("GOOGLE_CLOUD_QUOTA_PROJECT", gcp->credentials->quota_project);
	log_verbose("acting as %s", gcp_get_identity(gcp));
	return gcp;
}

void gcp_free(struct gcp *gcp)
{
	if (!gcp)
		return;
	gcp_credentials_free(gcp->credentials);
	pthread_mutex_destroy(&gcp->lock);
	free(gcp->project);
	free(gcp->bigquery_origin);
	free(gcp->storage_origin);
	free(gcp->token);
	free(gcp);
}

const char *gcp_get_default_project(struct gcp *gcp, struct error *err)
{
	if (!gcp->project) {
		error_set(err, ERR_USAGE, "no project is named, and the credentials imply none");
		error_add_hint(err, "write PROJECT.DATASET.TABLE, or set GOOGLE_CLOUD_PROJECT");
	}
	return gcp->project;
}

const char *gcp_get_identity(const struct gcp *gcp)
{
	return gcp->credentials->identity;
}

const char *gcp_get_bigquery_origin(const struct gcp *gcp)
{
	return gcp->bigquery_origin;
}

const char *gcp_get_storage_origin(const struct gcp *gcp)
{
	return gcp->storage_origin;
}

static int renew_token(struct gcp *gcp, int64_t requested_at, struct error *err)
{
	int64_t started = time_get_monotonic();
	struct gcp_token token;

	if (gcp->failed_at > requested_at) {
		*err = gcp->failure;
		return -1;
	}
	if (gcp->credentials->fetch(gcp->credentials, &token, err) < 0) {
		/* Callers would attribute these kinds to the table or the stream. */
		if (err->kind == ERR_NOT_FOUND || err->kind == ERR_TRUNCATED)
			err->kind = ERR_FAILED;
		error_wrap(err, "cannot sign in to Google as %s", gcp_get_identity(gcp));
		gcp->failure = *err;
		gcp->failed_at = time_get_monotonic();
		return -1;
	}
	free(gcp->token);
	gcp->token = token.text;
	gcp->tokens_fetched++;
	gcp->renew_at =
		started + (token.lifetime > 2 * RENEWAL_MARGIN ? token.lifetime - RENEWAL_MARGIN
							       : token.lifetime / 2);
	return 0;
}

static void clear_json(struct gcp_reply *reply)
{
	json_decref(reply->json);
	reply->json = NULL;
	reply->reason = "";
}

void gcp_reply_release(struct gcp_reply *reply)
{
	clear_json(reply);
	http_reply_release(&reply->http);
}

/* The others are uploads and downloads. */
static bool is_json_call(const struct gcp_call_context *call, const char *url)
{
	char *api = xasprintf("%s/bigquery/", call->gcp->bigquery_origin);
	bool is_bigquery = text_starts_with(url, api);

	free(api);
	return is_bigquery || call->needs_json;
}

static int authorize_request(void *context, struct http_request *attempt, bool renew,
			     struct error *err)
{
	struct gcp_call_context *call = context;
	struct gcp *gcp = call->gcp;
	int64_t now = time_get_monotonic();
	int rc = 0;

	attempt->accepts_gzip = is_json_call(call, attempt->url);
	clear_json(call->reply);
	pthread_mutex_lock(&gcp->lock);
	if (!gcp->token || now >= gcp->renew_at ||
	    (renew && call->token_used == gcp->tokens_fetched))
		rc = renew_token(gcp, now, err);
	if (rc == 0)
		http_add_header(&attempt->headers, "Authorization: Bearer %s", gcp->token);
	call->token_used = gcp->tokens_fetched;
	pthread_mutex_unlock(&gcp->lock);
	if (gcp->quota_project)
		http_add_header(&attempt->headers, "X-Goog-User-Project: %s", gcp->quota_project);
	return rc;
}

bool gcp_reason_is_transient(const char *reason)
{
	/* BigQuery's table of errors has the spelling "abortd". */
	static const char *const reasons[] = {
		"abortd",	    "aborted",
		"apiLimitExceeded", "backendError",
		"badGateway",	    "conflict",
		"internalError",    "rateLimitExceeded",
		"storageUnusable",  "userRateLimitExceeded",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(reasons); i++)
		if (strcmp(reason, reasons[i]) == 0)
			return true;
	return false;
}

static bool is_transient_error(const char *reason, int status)
{
	return gcp_reason_is_transient(reason) ||
	       (http_status_is_transient(status) && strcmp(reason, "quotaExceeded") != 0);
}

/* HTTP 409 and 412 also report aborted requests and violated organization policies. */
static enum error_kind get_error_kind(const struct gcp_reply *reply)
{
	if (reply->http.status == 404)
		return ERR_NOT_FOUND;
	if (strcmp(reply->reason, "duplicate") == 0 ||
	    strcmp(reply->reason, "conditionNotMet") == 0)
		return ERR_CONFLICT;
	return ERR_FAILED;
}

/* A download's errors are a bare line of text; a proxy's are a page of HTML. */
static bool is_one_sentence(const struct buf *body)
{
	for (size_t i = 0; i < body->length; i++)
		if ((unsigned char)body->data[i] < ' ' || body->data[i] == '<' ||
		    body->data[i] == '{')
			return false;
	return body->length > 0 && body->length < KIB;
}

static void describe_rejection(const struct gcp_call_context *call, struct error *err)
{
	const struct gcp_reply *reply = call->reply;
	const char *message = json_get_text(reply->json, "error.message");
	int status = reply->http.status;
	enum error_kind kind = get_error_kind(reply);

	if (message)
		error_set(err, kind, "%s", message);
	else if (is_one_sentence(&reply->http.body))
		error_set(err, kind, "%.*s (HTTP %d)", (int)reply->http.body.length,
			  reply->http.body.data, status);
	else
		error_set(err, kind, "the server answered HTTP %d", status);
	if (status == 401)
		error_add_hint(err,
			       "Google rejected a new token for %s: check that it is still enabled",
			       gcp_get_identity(call->gcp));
	else if (strcmp(reply->reason, "insufficientPermissions") == 0)
		error_add_hint(err, "give the machine or the login the access scope " GCP_SCOPE);
}

static enum retry_action classify_response(void *context, const struct http_reply *http,
					   struct error *err)
{
	struct gcp_call_context *call = context;
	struct gcp_reply *reply = call->reply;

	reply->json = json_loadb(http->body.data, http->body.length, JSON_ALLOW_NUL, NULL);
	if (http_is_success(http) && call->needs_json && http->status != 204 && !reply->json) {
		error_set(err, ERR_FAILED, "the reply is not JSON");
		return RETRY_ACTION_REPEAT;
	}
	if (http_is_success(http) || (http->status == 308 && !call->needs_json))
		return RETRY_ACTION_DONE;
	const char *reason = json_get_text(
		json_array_get(json_get_member(reply->json, "error.errors"), 0), "reason");
	reply->reason = reason ? reason : "";
	describe_rejection(call, err);
	if (http->status == 401)
		return RETRY_ACTION_RENEW;
	return is_transient_error(reply->reason, http->status) ? RETRY_ACTION_REPEAT
							       : RETRY_ACTION_STOP;
}

int gcp_try(struct gcp *gcp, const struct http_request *request, struct gcp_reply *reply,
	    struct error *err)
{
	struct gcp_call_context call = {.gcp = gcp, .reply = reply};

	gcp_reply_release(reply);
	return http_try(&(struct http_service){authorize_request, classify_response, &call},
			request, &reply->http, err);
}

static int send_call(struct gcp_call_context *call, const struct http_request *request,
		     struct error *err)
{
	gcp_reply_release(call->reply);
	return http_call(&(struct http_service){authorize_request, classify_response, call},
			 request, &call->reply->http, err);
}

int gcp_send(struct gcp *gcp, const struct http_request *request, struct gcp_reply *reply,
	     struct error *err)
{
	return send_call(&(struct gcp_call_context){.gcp = gcp, .reply = reply}, request, err);
}

int gcp_call(struct gcp *gcp, const char *method, const char *url, const json_t *body,
	     struct gcp_reply *reply, struct error *err)
{
	struct gcp_call_context call = {
		.gcp = gcp, .reply = reply, .needs_json = strcmp(method, "DELETE") != 0};
	struct http_request request = {.method = method, .url = url};
	struct buf text = {0};

	if (body) {
		buf_add_json(&text, body);
		request.body = (struct http_body){.data = text.data, .length = text.length};
		list_append(&request.headers, "Content-Type: application/json");
	}
	int rc = send_call(&call, &request, err);
	list_release(&request.headers);
	buf_release(&text);
	return rc;
}
