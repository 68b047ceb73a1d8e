/* What the parts of bq-load share. */
#pragma once
#include "bigquery/commit.h"
#include "bigquery/settings.h"
#include "protocol/delete_guard.h"
#include "protocol/write_policy.h"
#include "stream/chunks.h"

enum load_mode { MODE_STAGE, MODE_APPEND, MODE_REPLACE };

struct load_options {
	struct bq_options shared;
	const char *table, *staging_dataset, *staging_table, *backup, *via;
	int64_t staging_expiry;
	uint64_t max_temp;
	const char *max_delete;
	int mode, jobs, min_guarded_rows;
	struct delete_guard delete_guard;
	bool allow_retype, rebuild;
	struct write_permissions permissions;
};

struct load {
	const struct load_options *options;
	struct chunk_reader *in;
	const struct header *header;
	struct bq bq;
	struct bq_target target;
	struct bq_batch batch;
	struct write_request request;
	struct bq_table_name staging_base; /* the target's name, in the dataset that has staging */
	struct bq_table_name named_staging, backup; /* with their options */
	bool is_parquet;
	struct buf only_chunk; /* of a small replacement, kept so that a free load can commit it */
};

/* Opens the target and the batch, and rejects all that can be rejected before a row is sent. */
MUST_CHECK int load_validate_input(struct load *load, struct error *err);
/* Fails if a replace would erase rows that only the target has.  */
MUST_CHECK int load_check_history(const struct write_request *request, const struct bq_table *table,
				  const struct bq_commit_log *commit_log, struct error *err);
/* Loads every chunk into staging, which the batch then names, and checks the count. Adds the end
 * marker's counts and position to the receipt. */
MUST_CHECK int load_chunks(struct load *load, struct error *err);
/* A job that loads chunks into an existing table with staging's columns. */
json_t *load_create_job_config(const struct load *load, const struct bq_table_name *table,
			       const char *disposition);
/* Appends the batch to the target, or replaces the target or its partition with it. */
MUST_CHECK int load_commit(struct load *load, struct error *err);
