/* A table records the key that its merges match by. Under another key the existing rows may
 * match nothing, since they may lack the new key's values, and each would be inserted again. */
#pragma once
#include "bigquery/commit_log.h"
#include "bigquery/target.h"

/* Fails if a merge's key has a column that `table`, which may be NULL, lacks. */
MUST_CHECK int bq_merge_key_check_columns(const struct bq *bq, const struct bq_table *table,
					  const struct bq_batch *batch, struct error *err);
/* Fails if the target's rows were merged by another key. For a table that was merged into before
 * keys were recorded, this may run a query. */
MUST_CHECK int bq_merge_key_check_rows(struct bq *bq, const struct bq_target *target,
				       const struct bq_commit_log *commit_log,
				       const struct bq_batch *batch, struct error *err);
/* Adds MERGE_KEY_LABEL to the entries of a commit. `partition` is "" unless one is replaced. */
void bq_merge_key_record(json_t *entries, const struct bq_commit_log *commit_log,
			 const struct bq_batch *batch, const char *partition);
