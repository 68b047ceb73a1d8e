#include "http/retry.h"

#include "base/calendar.h"
#include "base/env.h"
#include "base/interrupt.h"
#include "base/number.h"
#include "base/random.h"
#include "cli/log.h"

#include <curl/curl.h>

#define DEFAULT_RETRY_TIME (10 * MINUTE)
#define FIRST_WAIT (100 * MILLISECOND)
#define MAX_WAIT (20 * SECOND)
/* Brief failures are routine; after this long the user should learn why nothing happens. */
#define NOTICE_DELAY (10 * SECOND)
#define CANCEL_LATENCY (100 * MILLISECOND)

static int read_retry_time(int64_t *retry_time, struct error *err)
{
	*retry_time = DEFAULT_RETRY_TIME;
	return env_get_duration("DIFFSYNC_RETRY_TIME", retry_time, err);
}

static int64_t compute_jittered_wait(unsigned failures)
{
	int64_t max = FIRST_WAIT;

	while (--failures > 0 && max < MAX_WAIT)
		max *= 2;
	max = MIN(max, MAX_WAIT);
	return max / 2 + (int64_t)(get_random_bits() % (uint64_t)(max / 2));
}

int sleep_until(int64_t end, const atomic_bool *cancel, struct error *err)
{
	for (int64_t left; (left = end - time_get_monotonic()) > 0;) {
		if (cancel && *cancel)
			return error_set(err, ERR_FAILED, "the request was cancelled");
		if (interrupt_sleep(MIN(left, CANCEL_LATENCY), err) < 0)
			return -1;
	}
	return 0;
}

static int report_exhausted_retries(const struct backoff *backoff, struct error *err)
{
	err->kind = ERR_RETRY;
	if (backoff->failures > 1)
		error_wrap(err, "gave up after %u attempts", backoff->failures);
	return error_add_hint(err, "DIFFSYNC_RETRY_TIME sets how long to keep trying; "
				   "rerunning this command is safe");
}

int backoff_wait(struct backoff *backoff, int64_t min_wait, struct error *err)
{
	int64_t now = time_get_monotonic(), retry_time;

	if (read_retry_time(&retry_time, err) < 0)
		return -1;
	if (backoff->failures++ == 0)
		backoff->first_failure = now;
	int64_t spent = now - backoff->first_failure;
	int64_t left = retry_time - spent;
	if (left <= 0 || min_wait > left)
		return report_exhausted_retries(backoff, err);

	int64_t wait = compute_jittered_wait(backoff->failures);
	wait = MIN(MAX(wait, min_wait), left);
	if (spent + wait > NOTICE_DELAY && !backoff->noted) {
		log_note("still trying, for up to %lld s more: %s", (long long)(left / SECOND),
			 err->message);
		backoff->noted = true;
	}
	log_verbose("trying again in %lld ms: %s", (long long)(wait / MILLISECOND), err->message);
	error_clear(err);
	return sleep_until(now + wait, backoff->cancel, err);
}

int64_t http_get_retry_after(const struct http_reply *reply)
{
	const char *text = http_get_header(reply, "Retry-After");
	int64_t seconds;

	if (!text)
		return 0;
	if (!parse_int64(text, strlen(text), &seconds))
		seconds = curl_getdate(text, NULL) - time_get_now() / SECOND;
	return seconds <= 0 ? 0 : MIN(seconds, DAY / SECOND) * SECOND;
}

bool http_status_is_transient(int status)
{
	return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

static enum retry_action send_attempt(const struct http_service *service,
				      const struct http_request *request, bool renew,
				      struct http_reply *reply, struct error *err)
{
	struct http_request attempt = *request;
	enum retry_action action;

	attempt.headers = (struct list){0};
	for (size_t i = 0; i < request->headers.count; i++)
		list_append(&attempt.headers, request->headers.items[i]);
	http_reply_release(reply);
	if (service->authorize && service->authorize(service->context, &attempt, renew, err) < 0)
		action = RETRY_ACTION_STOP;
	else if (http_send(&attempt, reply, err) < 0)
		action = err->kind == ERR_RETRY && !reply->sink_byte_count ? RETRY_ACTION_REPEAT
									   : RETRY_ACTION_STOP;
	else
		action = service->classify_response(service->context, reply, err);
	list_release(&attempt.headers);
	return action;
}

int http_try(const struct http_service *service, const struct http_request *request,
	     struct http_reply *reply, struct error *err)
{
	enum retry_action action = send_attempt(service, request, false, reply, err);

	if (action == RETRY_ACTION_RENEW) {
		log_verbose("renewing credentials: %s", err->message);
		error_clear(err);
		action = send_attempt(service, request, true, reply, err);
	}
	if (action != RETRY_ACTION_REPEAT)
		return action == RETRY_ACTION_DONE ? 0 : -1;
	err->kind = ERR_RETRY;
	return 1;
}

int http_call(const struct http_service *service, const struct http_request *request,
	      struct http_reply *reply, struct error *err)
{
	struct backoff backoff = {.cancel = request->cancel};
	int64_t retry_time;
	int rc;

	/* A mistyped setting should show today, and not during the next outage. */
	if (read_retry_time(&retry_time, err) < 0)
		return -1;
	while ((rc = http_try(service, request, reply, err)) > 0)
		if (backoff.failures + 1 == request->max_attempts ||
		    backoff_wait(&backoff, http_get_retry_after(reply), err) < 0)
			return -1;
	return rc;
}

static enum retry_action classify_by_status(void *context, const struct http_reply *reply,
					    struct error *err)
{
	(void)context;
	if (http_is_success(reply))
		return RETRY_ACTION_DONE;
	error_set(err, reply->status == 404 ? ERR_NOT_FOUND : ERR_FAILED,
		  "the server answered HTTP %d", reply->status);
	return http_status_is_transient(reply->status) ? RETRY_ACTION_REPEAT : RETRY_ACTION_STOP;
}

const struct http_service http_unauthenticated_service = {.classify_response = classify_by_status};
