/* One comparison of a stream with its target. It hashes and spools the source's rows, compares
 * bucket checksums with BigQuery's, fetches the keys and hashes in the buckets that differ, and
 * matches both sides by key. */
#pragma once
#include "diff/source_spool.h"
#include "target_rows.h"

/* Starts as {0}. */
struct comparison {
	struct temp_budget budget;
	struct bucket_table table;
	struct source_spool source;
	struct key_spool keys;
	struct diff_result result;
};

/* Reads all of `in`, and fills in `c->result`. */
MUST_CHECK int comparison_run(struct comparison *c, const struct bq_diff_options *options,
			      struct reader *in, struct target_query *q, struct error *err);
void comparison_release(struct comparison *c);
