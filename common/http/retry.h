/* The one retry loop, and the back-off that it shares with whatever else is tried again. */
#pragma once
#include "http/http.h"

/* Starts as {0}. Set it to {0} again after progress, to restart the retry time. */
struct backoff {
	const atomic_bool *cancel; /* optional, as in a request */
	int64_t first_failure;
	unsigned failures;
	bool noted;
};

/* Call it with the failure in `err`. Sleeps for a jittered time that doubles with each call, or
 * for `min_wait` if that is longer, and returns 0: try again. Once DIFFSYNC_RETRY_TIME (10m) has
 * passed since the first failure, returns -1 with that failure as ERR_RETRY. */
MUST_CHECK int backoff_wait(struct backoff *backoff, int64_t min_wait, struct error *err);
/* Waits for that time_get_monotonic(). Fails on a signal, or once `cancel` (optional) is set. */
MUST_CHECK int sleep_until(int64_t end, const atomic_bool *cancel, struct error *err);
/* How long the reply's Retry-After asks us to wait, or 0. */
int64_t http_get_retry_after(const struct http_reply *reply);
/* 408, 429, 500, 502, 503 and 504: worth repeating unless the body says otherwise. */
bool http_status_is_transient(int status);

enum retry_action {
	RETRY_ACTION_DONE,
	RETRY_ACTION_REPEAT,
	RETRY_ACTION_RENEW, /* repeat at once with new credentials, but not twice in a row */
	RETRY_ACTION_STOP,
};

struct http_service {
	/* Optional. Runs before every attempt on a copy of the request, and may add headers.
	 * `renew` says that the credentials which it used last time were rejected. */
	int (*authorize)(void *context, struct http_request *attempt, bool renew,
			 struct error *err);
	/* Sets `err` for every action but RETRY_ACTION_DONE. */
	enum retry_action (*classify_response)(void *context, const struct http_reply *reply,
					       struct error *err);
	void *context;
};

/* Needs no credentials, and classifies by the status alone. */
extern const struct http_service http_unauthenticated_service;

/* Sends `request` until it succeeds, fails permanently, or time runs out (ERR_RETRY).
 * Network errors are retried too, unless a sink has had part of the body. `reply` holds the last
 * reply, also after a failure. */
MUST_CHECK int http_call(const struct http_service *service, const struct http_request *request,
			 struct http_reply *reply, struct error *err);
/* For requests that must not simply be repeated. Renews credentials as above, but returns 1 where
 * http_call() would back off, with the failure in `err` as ERR_RETRY. */
MUST_CHECK int http_try(const struct http_service *service, const struct http_request *request,
			struct http_reply *reply, struct error *err);
