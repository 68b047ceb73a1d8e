/* One interface to objects in a file system, S3 and Cloud Storage. A store is a bucket, or all of
 * the file system; a key is an object's name in it, or a path. Threads may share a store.
 * Messages give the cause alone, for the caller to wrap with the action and the URL. */
#pragma once
#include "http/http.h"

struct gcp;
struct store;

/* Takes a path, or SCHEME://BUCKET/KEY for a scheme in open.c. Nothing is percent-decoded. */
struct store *store_open(const char *url, struct error *err);
/* For a gs:// URL alone, with credentials that the caller has and that outlive the store, or
 * for NULL with the default ones. */
struct store *store_open_gcs(const char *url, struct gcp *gcp, struct error *err);
void store_free(struct store *store); /* accepts NULL */
/* The key or prefix that the URL named, which may be "". */
const char *store_get_path(const struct store *store);
/* The URL of `key`, to free. */
char *store_get_url(const struct store *store, const char *key);

/* Whether keys are paths in a file system. */
bool store_is_files(const struct store *store);
/* Has S3 encrypt what is written from now on. `kms_key` may be NULL. Borrows both. */
void store_set_encryption(struct store *store, const char *algorithm, const char *kms_key);
/* Makes store_compare_and_swap() and store_check_writable() fail at a custom S3 endpoint that
 * ignores conditional writes. That costs each of them up to two more requests there. */
void store_verify_preconditions(struct store *store);

/* Starts as {0}. */
struct object {
	struct buf data;
	char *version; /* opaque */
};

void object_release(struct object *object);

/* Reads an object of up to `limit` bytes. Returns 1, or 0 only if the store says that there is no
 * such key: a missing bucket or directory, or denied access, is -1. */
MUST_CHECK int store_get(struct store *store, const char *key, size_t limit, struct object *object,
			 struct error *err);
/* Gives an object of any size to `sink`, block by block. A missing one is ERR_NOT_FOUND. After a
 * broken connection the download resumes, and fails if the object has changed. */
MUST_CHECK int store_read(struct store *store, const char *key, http_sink *sink, void *context,
			  struct error *err);
/* Creates or replaces an object, atomically and durably. Memory is flat for a spooled body.
 * Among files, this alone creates missing directories. */
MUST_CHECK int store_put(struct store *store, const char *key, const struct http_body *body,
			 struct error *err);
/* The same for a small object, but only if it still has `version` or, for NULL, does not exist.
 * Otherwise ERR_CONFLICT, unless it already holds `data`, as it does after a lost reply. */
MUST_CHECK int store_compare_and_swap(struct store *store, const char *key, const char *version,
				      const struct buf *data, struct error *err);
/* An object that is already gone is no failure. */
MUST_CHECK int store_delete(struct store *store, const char *key, struct error *err);
/* Fails if a write to `key` is sure to fail, and changes nothing. In a bucket this costs a
 * request, which an object that `exists` is spared. */
MUST_CHECK int store_check_writable(struct store *store, const char *key, bool exists,
				    struct error *err);

struct store_entry {
	const char *key;
	uint64_t size;
	int64_t modified;
};

/* Returns -1 to stop the listing. `entry` lasts only for the call. */
typedef int store_visitor(void *context, const struct store_entry *entry, struct error *err);

/* Visits each object whose key starts with `prefix`, at any depth, in byte order. */
MUST_CHECK int store_list(struct store *store, const char *prefix, store_visitor *visit,
			  void *context, struct error *err);
/* Whether a query reads the object with this name below its table. Engines ignore files and
 * directories that start with '_' or '.', and the empty objects that stand for directories. */
bool store_is_data_path(const char *name);
/* Creates a directory and those above it. A bucket needs none. */
MUST_CHECK int store_make_directory(struct store *store, const char *directory, struct error *err);
