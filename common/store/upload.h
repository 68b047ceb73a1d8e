/* An object that is uploaded in parts, in parallel, and that no reader sees under its key until
 * it is published. In S3 that is an unfinished multipart upload, so publishing copies nothing.
 * Elsewhere the parts are staged in a directory, under names that start with '_'. */
#pragma once
#include "store/store.h"

/* Borrows `key`, `unique_name` and `staging_prefix`, and owns the rest. */
struct upload {
	const char *key;
	/* For an upload that overwrites `key`: a file name that no other upload has, which the
	 * object keeps as metadata. Otherwise NULL, and the last segment of `key` must be unique.
	 */
	const char *unique_name;
	const char *staging_prefix; /* a directory, with its '/' */
	uint64_t size;
	char *id;	  /* set by upload_begin() */
	struct buf tags;  /* each part's, in order, and a newline after each */
	bool accepts_crc; /* the S3 store's own */
};

/* S3's limit. Each part but the last must have 5 MiB or more. */
#define UPLOAD_MAX_PARTS 10000

MUST_CHECK int upload_begin(struct store *store, struct upload *upload, struct error *err);

struct upload_part {
	unsigned number; /* from 1 */
	uint64_t offset;
	struct http_body body;
};

/* Stores a part durably; a bucket checks it against its digest. Returns its tag, to free, or NULL.
 * Threads may send the parts of one upload at once. */
char *upload_send(struct store *store, const struct upload *upload, const struct upload_part *part,
		  struct error *err);
/* Makes the object appear, atomically. Any process may do so, and again. ERR_NOT_FOUND means that
 * the upload is gone, and `key` does not hold its data. */
MUST_CHECK int upload_publish(struct store *store, const struct upload *upload, struct error *err);
/* The path of the staged file of an upload to a file system, to free. */
char *upload_get_staged_path(const struct upload *upload);
void upload_release(struct upload *upload);

/* `id` is NULL for a staged object, which is an ordinary object. */
typedef int upload_visitor(void *context, const char *key, const char *id, struct error *err);

/* Visits each unfinished multipart upload under `prefix`, and then each object in `staging_prefix`.
 */
MUST_CHECK int upload_list(struct store *store, const char *prefix, const char *staging_prefix,
			   upload_visitor *visit, void *context, struct error *err);
/* Removes what upload_list() found. One that is already gone is no failure. */
MUST_CHECK int upload_discard(struct store *store, const char *key, const char *id,
			      struct error *err);
