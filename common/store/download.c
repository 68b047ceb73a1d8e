#include "store/download.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "http/retry.h"

#include <inttypes.h>

static int report_changed_object(const struct download *download, struct error *err)
{
	error_set(err, ERR_FAILED,
		  "the object was replaced or deleted during its download, after byte %" PRIu64
		  " of version %s",
		  download->delivered, download->version);
	return error_add_hint(err, "run this again when nothing is writing to the object");
}

/* Reads "bytes FIRST-LAST/SIZE". A server that ignores Range sends no such header. */
static int read_content_range(struct download *download, struct error *err)
{
	const char *range = http_get_header(download->reply, "Content-Range");

	if (!range)
		return 0;
	const char *start = text_starts_with(range, "bytes ") ? range + strlen("bytes ") : "";
	const char *slash = strchr(start, '/');
	int64_t first, size;

	if (!slash || !parse_int64(start, strcspn(start, "-"), &first) ||
	    !parse_int64(slash + 1, strlen(slash + 1), &size) ||
	    (uint64_t)first > download->delivered)
		return error_set(
			err, ERR_FAILED,
			"Content-Range '%s' does not continue the download at byte %" PRIu64, range,
			download->delivered);
	download->reply_offset = (uint64_t)first;
	download->object_size = (uint64_t)size;
	return 0;
}

/* Compares versions too, since a store may ignore the precondition. */
static int check_reply(struct download *download, struct error *err)
{
	const char *version = http_get_header(download->reply, download->version_header);

	if (!version || !*version)
		return error_set(err, ERR_FAILED, "the reply has no %s header",
				 download->version_header);
	if (!download->version)
		download->version = xstrdup(version);
	if (strcmp(version, download->version) != 0)
		return report_changed_object(download, err);
	download->is_reply_checked = true;
	return read_content_range(download, err);
}

static int deliver_bytes(void *context, const char *data, size_t length, struct error *err)
{
	struct download *download = context;
	const struct destination *destination = download->destination;

	if (!download->is_reply_checked && check_reply(download, err) < 0)
		return -1;
	size_t repeated_length = MIN(length, download->delivered - download->reply_offset);

	download->reply_offset += length;
	if (repeated_length == length)
		return 0;
	download->delivered = download->reply_offset;
	download->has_sink_failed = destination->sink(destination->context, data + repeated_length,
						      length - repeated_length, err) < 0;
	return download->has_sink_failed ? -1 : 0;
}

static int request_remainder(struct download *download, download_sender *send_request,
			     void *context, struct error *err)
{
	struct http_request request = {
		.sink = download->destination->sink ? deliver_bytes : NULL,
		.sink_context = download,
		.reply_limit = download->destination->limit,
	};
	bool is_resumed = download->delivered > 0;

	download->is_reply_checked = false;
	download->reply_offset = 0;
	/* With the last byte repeated, the range is valid even if no byte remains. */
	if (is_resumed)
		http_add_header(&request.headers, "Range: bytes=%" PRIu64 "-",
				download->delivered - 1);
	int found = send_request(context, download, &request, err);
	int status = download->reply->status;

	if (is_resumed && (found == 0 || status == 412 || status == 416))
		return report_changed_object(download, err);
	if (found > 0 && download->reply_offset < MAX(download->delivered, download->object_size))
		return error_set(err, ERR_RETRY, "the resumed download stopped at byte %" PRIu64,
				 download->reply_offset);
	return found;
}

/* http_call() has already retried a failure that came before the body. */
static bool is_resumable(const struct download *download, const struct error *err)
{
	return err->kind == ERR_RETRY && download->is_reply_checked && !download->has_sink_failed;
}

int download_run(struct download *download, download_sender *send_request, void *context,
		 struct error *err)
{
	struct backoff backoff = {0};
	int found;

	do {
		uint64_t previous_length = download->delivered;

		found = request_remainder(download, send_request, context, err);
		if (download->delivered > previous_length)
			backoff = (struct backoff){0};
	} while (found < 0 && is_resumable(download, err) && backoff_wait(&backoff, 0, err) == 0);
	free(download->version);
	download->version = NULL;
	return found;
}
