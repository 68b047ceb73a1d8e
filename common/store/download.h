/* A streamed GET that resumes after a broken connection, for S3 and Cloud Storage. */
#pragma once
#include "store/backend.h"

/* Set the first group; the rest starts as 0. */
struct download {
	const struct destination *destination;
	const struct http_reply *reply; /* which each request fills */
	const char *version_header;

	char *version;	       /* of the bytes delivered; NULL before the first */
	uint64_t delivered;    /* bytes given to the destination's sink */
	uint64_t reply_offset; /* in the object, of the reply's next byte */
	uint64_t object_size;  /* from Content-Range, else 0 */
	bool is_reply_checked, has_sink_failed;
};

/* Sends `request`, which has its sink and any Range header, and releases its headers. Once
 * `download->version` is set, it must make that a precondition. Returns 1, 0 if there is no such
 * object, or -1. */
typedef int download_sender(void *context, const struct download *download,
			    struct http_request *request, struct error *err);

/* Returns as `send_request` does. Fails if the object changes between two requests. */
MUST_CHECK int download_run(struct download *download, download_sender *send_request, void *context,
			    struct error *err);
