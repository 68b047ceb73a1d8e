#include "bigquery/upload.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/random.h"
#include "http/url.h"

#include <inttypes.h>

#define RESUME_INCOMPLETE 308
/* Goes in one request, which saves a round trip but cannot resume. */
#define SMALL_BODY (256 * KIB)

struct upload {
	struct bq *bq;
	const json_t *job;
	const struct http_body *data;
	struct gcp_reply reply;
	char *session;		/* its URL, or NULL before it starts and after it dies */
	uint64_t stored;	/* as the server last reported */
	bool is_offset_unknown; /* a request failed, so the server must be asked what it has */
};

static int send_post(struct upload *u, const char *type, struct list *headers,
		     const struct buf *body, struct error *err)
{
	struct buf url = {0};

	buf_printf(&url, "%s/upload/bigquery/v2/projects/", gcp_get_bigquery_origin(u->bq->gcp));
	url_add_escaped(&url, u->bq->project);
	buf_printf(&url, "/jobs?uploadType=%s", type);
	struct http_request request = {
		.method = "POST",
		.url = buf_get_text(&url),
		.headers = *headers,
		.body = {.data = body->data, .length = body->length},
	};
	int rc = bq_send_http(u->bq, &request, &u->reply, err);
	list_release(headers);
	buf_release(&url);
	return rc;
}

static int send_multipart(struct upload *u, struct error *err)
{
	char *boundary =
		xasprintf("%016" PRIx64 "%016" PRIx64, get_random_bits(), get_random_bits());
	struct list headers = {0};
	struct buf body = {0};

	buf_printf(&body, "--%s\r\nContent-Type: application/json\r\n\r\n", boundary);
	buf_add_json(&body, u->job);
	buf_printf(&body, "\r\n--%s\r\nContent-Type: application/octet-stream\r\n\r\n", boundary);
	int rc = http_body_read(u->data, 0, buf_reserve(&body, u->data->length), u->data->length,
				err);
	if (rc == 0) {
		body.length += u->data->length;
		buf_printf(&body, "\r\n--%s--\r\n", boundary);
		http_add_header(&headers, "Content-Type: multipart/related; boundary=%s", boundary);
		rc = send_post(u, "multipart", &headers, &body, err);
	}
	buf_release(&body);
	free(boundary);
	return rc;
}

static int start_session(struct upload *u, struct error *err)
{
	struct list headers = {0};
	struct buf body = {0};

	buf_add_json(&body, u->job);
	http_add_header(&headers, "Content-Type: application/json");
	http_add_header(&headers, "X-Upload-Content-Type: application/octet-stream");
	http_add_header(&headers, "X-Upload-Content-Length: %" PRIu64, u->data->length);
	int rc = send_post(u, "resumable", &headers, &body, err);
	buf_release(&body);
	if (rc < 0)
		return -1;
	u->session = xstrdup_or_null(http_get_header(&u->reply.http, "Location"));
	u->stored = 0;
	u->is_offset_unknown = false;
	return u->session ? 0
			  : error_set(err, ERR_RETRY, "BigQuery gave no address for the upload");
}

/* Sends all that the server lacks; or nothing, to ask what it has. Returns as gcp_try() does. */
static int put_remaining_bytes(struct upload *u, struct error *err)
{
	struct http_request request = {.method = "PUT", .url = u->session};
	uint64_t total = u->data->length;

	if (u->is_offset_unknown || u->stored == total) {
		http_add_header(&request.headers, "Content-Range: bytes */%" PRIu64, total);
	} else {
		request.body = *u->data;
		request.body.offset += u->stored;
		request.body.length -= u->stored;
		http_add_header(&request.headers,
				"Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, u->stored,
				total - 1, total);
	}
	int rc = gcp_try(u->bq->gcp, &request, &u->reply, err);
	list_release(&request.headers);
	return rc;
}

/* The header is "bytes=0-N" or "0-N", and is left out while nothing is stored. */
static uint64_t get_reported_length(const struct upload *u)
{
	const char *range = http_get_header(&u->reply.http, "Range");
	const char *dash = range ? strchr(range, '-') : NULL;
	int64_t last;

	if (!dash || !parse_int64(dash + 1, strlen(dash + 1), &last) ||
	    (uint64_t)last >= u->data->length)
		return 0;
	return (uint64_t)last + 1;
}

/* Returns 0 once the job exists, 1 to go on at once, 2 to go on after a wait, or -1. */
static int advance_upload(struct upload *u, struct error *err)
{
	if (!u->session && start_session(u, err) < 0)
		return -1;
	bool was_offset_unknown = u->is_offset_unknown;
	uint64_t before = u->stored;
	int rc = put_remaining_bytes(u, err), status = u->reply.http.status;

	u->is_offset_unknown = rc != 0;
	/* A session whose job was rejected is over, and would only repeat that error. */
	if (status == 404 || status == 410 ||
	    ((status == 400 || status == 403 || status == 409) &&
	     bq_classify_failure(u->reply.reason, err->message) == BQ_FAILURE_TRANSIENT)) {
		free(u->session);
		u->session = NULL;
		return 2;
	}
	if (rc != 0)
		return rc > 0 ? 2 : -1;
	if (status != RESUME_INCOMPLETE)
		return 0;
	u->stored = get_reported_length(u);
	if (was_offset_unknown || u->stored > before)
		return 1;
	error_set(err, ERR_RETRY, "the upload makes no progress at byte %" PRIu64, u->stored);
	return 2;
}

static int send_resumably(struct upload *u, struct error *err)
{
	struct backoff backoff = {0};
	uint64_t furthest = 0;
	int rc;

	while ((rc = advance_upload(u, err)) > 0) {
		if (u->stored > furthest) {
			furthest = u->stored;
			backoff = (struct backoff){0};
		}
		if (rc == 2 &&
		    backoff_wait(&backoff, http_get_retry_after(&u->reply.http), err) < 0)
			return -1;
	}
	return rc;
}

int bq_upload(struct bq *bq, const json_t *job, const struct http_body *media, json_t **started,
	      struct error *err)
{
	struct upload u = {.bq = bq, .job = job, .data = media};
	int rc = media->data && media->length <= SMALL_BODY ? send_multipart(&u, err)
							    : send_resumably(&u, err);

	if (rc < 0)
		bq_explain_failure(bq, u.reply.reason, err);
	*started = rc < 0 ? NULL : json_incref(u.reply.json);
	gcp_reply_release(&u.reply);
	free(u.session);
	return rc;
}
