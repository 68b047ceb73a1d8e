/* The SQL that brings a batch into its target. */
#pragma once
#include "bigquery/commit.h"

struct merge {
	const struct bq *bq;
	const struct bq_batch *batch;
	const struct bq_target *target;
	const struct list *order_by; /* the row with the highest values wins */
	const json_t *soft_delete;   /* the field that a soft delete sets, or NULL */
};

/* One MERGE. `filter` is a test that every matching OLD_ROW passes, or NULL. */
void merge_add_statement(struct buf *sql, const struct merge *m, const char *filter);
/* A query for all that the target is to hold. */
void merge_add_rewrite(struct buf *sql, const struct merge *m);
/* A query for the latest ROW_VERSION_COLUMN, in microseconds, of the rows that the batch would
 * change if they were not from a later snapshot; NULL if there are none. */
void merge_add_skipped_rows_query(struct buf *sql, const struct merge *m);
/* Whether OLD_ROW and NEW_ROW have the same key. NULL equals NULL, and NaN equals NaN. */
void merge_add_same_key(struct buf *sql, const struct merge *m);
