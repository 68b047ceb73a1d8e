/* Authorised calls to Google's JSON APIs. Any number of threads may share one `struct gcp`. */
#pragma once
#include "base/json.h"
#include "http/retry.h"

struct gcp;

/* Finds the default credentials (see diffsync-credentials(7)). The first call fetches a token. */
struct gcp *gcp_open(struct error *err);
void gcp_free(struct gcp *gcp); /* accepts NULL */
/* The project for names that give none, owned by `gcp`; NULL, with a hint, if there is none. */
const char *gcp_get_default_project(struct gcp *gcp, struct error *err);
/* Who we are, for hints: an account's address, or words such as "your gcloud user". */
const char *gcp_get_identity(const struct gcp *gcp);
/* "https://bigquery.googleapis.com" or its override, without a final slash. Owned by `gcp`. */
const char *gcp_get_bigquery_origin(const struct gcp *gcp);
const char *gcp_get_storage_origin(const struct gcp *gcp);

/* Starts as {0}. Each call replaces what it held, and fills it after a failure too. */
struct gcp_reply {
	struct http_reply http; /* http.status is 0 if no reply came */
	json_t *json;		/* the body if it is JSON, else NULL */
	const char *reason;	/* "notFound", "duplicate" and so on; "" if there is none */
};

void gcp_reply_release(struct gcp_reply *reply);
/* Whether Google documents an error with this `reason` as retryable. */
bool gcp_reason_is_transient(const char *reason);

/* Sends `body` (or nothing, for NULL) and retries the request after transient failures. Returns
 * 0 for a 2xx reply, which has `json` unless it is a 204 or answers a DELETE. Otherwise the
 * message is Google's own, for the caller to wrap: 404 is ERR_NOT_FOUND, the reasons "duplicate"
 * and "conditionNotMet" are ERR_CONFLICT, giving up is ERR_RETRY. A failure to get a token leaves
 * http.status 0. */
MUST_CHECK int gcp_call(struct gcp *gcp, const char *method, const char *url, const json_t *body,
			struct gcp_reply *reply, struct error *err);
/* The same for any request: other headers, bodies and replies. A 308 counts as success. */
MUST_CHECK int gcp_send(struct gcp *gcp, const struct http_request *request,
			struct gcp_reply *reply, struct error *err);
/* Like gcp_send(), but returns 1 instead of backing off: see http_try(). */
MUST_CHECK int gcp_try(struct gcp *gcp, const struct http_request *request, struct gcp_reply *reply,
		       struct error *err);
