/* Reading an export to S3, or a Data Pipeline dump, by its manifest. */
#pragma once
#include "store/store.h"
#include "worker_pool.h"

struct export_file {
	char *key;
	char *md5;	    /* in base64, or NULL */
	int64_t item_count; /* -1 if the manifest has none */
};

struct table_export {
	struct store *store;
	char *directory; /* the key of the manifest's directory: "" or ending in '/' */
	struct export_file *files;
	size_t file_count;
};

/* Reads the manifest, and gives `header` its format, scope, source and snapshot time. */
MUST_CHECK int export_open(struct table_export *e, const char *url, struct header *header,
			   struct error *err);
MUST_CHECK int export_read(struct table_export *e, struct worker_pool *pool, size_t jobs,
			   struct error *err);
void export_release(struct table_export *e);
