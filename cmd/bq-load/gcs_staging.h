/* Chunks that go through Cloud Storage, to be loaded by one job. */
#pragma once
#include "staging.h"
#include "store/store.h"

/* Starts as {0}. */
struct gcs_staging {
	struct store *store;
	char *prefix; /* of this load's own objects */
	const char *extension;
	atomic_bool has_stored;
};

MUST_CHECK int gcs_staging_open(struct gcs_staging *via, struct load *load, struct error *err);
/* Stores the chunk with that number, from 0. Threads may call it side by side. */
MUST_CHECK int gcs_staging_put_chunk(struct gcs_staging *via, uint64_t number,
				     const struct http_body *body, struct error *err);
/* Loads the first `count` chunks. Returns the rows loaded, or -1. */
MUST_CHECK int64_t gcs_staging_load_chunks(const struct gcs_staging *via, uint64_t count,
					   struct staging *staging, struct error *err);
/* Removes them, or says in a note that it could not, and frees `via`. */
void gcs_staging_close(struct gcs_staging *via, uint64_t count);
