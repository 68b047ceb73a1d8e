#include "gcs_staging.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"

#include <inttypes.h>

#define MAX_URIS 10000 /* in one job */

int gcs_staging_open(struct gcs_staging *via, struct load *load, struct error *err)
{
	via->store = store_open_gcs(load->options->via, load->bq.gcp, err);
	if (!via->store)
		return error_wrap(err, "--via");
	const char *path = store_get_path(via->store);
	/* A load job reads '*' as a wildcard, and cannot read '//'. */
	if (strchr(path, '*') || strstr(path, "//") || *path == '/')
		return error_set(err, ERR_USAGE, "the prefix of --via cannot hold '*' or '//'");
	via->extension =
		chunks_get_extension(load->is_parquet ? CHUNKS_PARQUET : CHUNKS_NDJSON_GZIP);
	via->prefix = xasprintf("%s%sdiffsync_%s/", path, get_missing_slash(path),
				load->batch.staging.load_id);
	return 0;
}

static char *format_chunk_key(const struct gcs_staging *via, uint64_t number)
{
	return xasprintf("%spart-%05" PRIu64 "%s", via->prefix, number, via->extension);
}

static char *format_chunk_url(const struct gcs_staging *via, uint64_t number)
{
	char *key = format_chunk_key(via, number), *url = store_get_url(via->store, key);

	free(key);
	return url;
}

int gcs_staging_put_chunk(struct gcs_staging *via, uint64_t number, const struct http_body *body,
			  struct error *err)
{
	char *key = format_chunk_key(via, number), *url = format_chunk_url(via, number);
	int rc = store_put(via->store, key, body, err) < 0
			 ? error_wrap(err, "cannot write '%s'", url)
			 : 0;

	if (rc == 0)
		via->has_stored = true;
	free(key);
	free(url);
	return rc;
}

int64_t gcs_staging_load_chunks(const struct gcs_staging *via, uint64_t count,
				struct staging *staging, struct error *err)
{
	int64_t total = 0;

	for (uint64_t next = 0; next < count;) {
		json_t *uris = json_array();

		for (; next < count && json_array_size(uris) < MAX_URIS; next++) {
			char *url = format_chunk_url(via, next);

			json_array_append_new(uris, json_string(url));
			free(url);
		}
		int64_t rows = staging_load(staging, NULL, uris, err);
		json_decref(uris);
		if (rows < 0)
			return -1;
		total += rows;
	}
	return total;
}

void gcs_staging_close(struct gcs_staging *via, uint64_t count)
{
	struct error err = {0};
	int rc = 0;

	for (uint64_t i = 0; via->prefix && i < count && rc == 0; i++) {
		char *key = format_chunk_key(via, i);

		rc = store_delete(via->store, key, &err);
		free(key);
	}
	if (rc < 0 && via->has_stored)
		log_note("objects under '%s' may be left in the bucket: %s", via->prefix,
			 err.message);
	store_free(via->store);
	free(via->prefix);
}
