/* The private tables that chunks are loaded into. */
#pragma once
#include "bigquery/quota.h"
#include "bigquery/upload.h"
#include "load.h"

#include <pthread.h>

/* Threads may share it. */
struct staging {
	struct load *load;
	pthread_mutex_t lock;
	struct bq_quota quota;
};

/* Fails if the dataset's readers would see in staging what the target hides from them. */
MUST_CHECK int staging_check_access_policies(struct load *load, struct error *err);
/* Loads `media`, or else the objects in the array `uris`. Returns the rows loaded, or -1. The batch
 * names each table before it is created. */
MUST_CHECK int64_t staging_load(struct staging *s, const struct http_body *media, json_t *uris,
				struct error *err);
/* Creates an empty table if there is none yet. */
MUST_CHECK int staging_ensure_table(struct staging *s, struct error *err);
