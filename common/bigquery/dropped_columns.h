/* A target's column that a batch lacks is either the user's own, and kept, or was the source's, and
 * must not keep a stale value in a row that is rewritten.
 *
 * To tell which, each commit records in one of four SOURCE_COLUMNS_LABELs the columns that its
 * batch had. A label is too short for names, so it has their indexes, as SOURCE_COUNT_DIGEST_RUNS:
 * SOURCE  a digest of the source's name, since several sources may each fill some columns COUNT the
 * table's columns at that commit, and DIGEST that of their names; new columns follow these, and if
 * the user has dropped or renamed one, the record is ignored RUNS    lengths joined by '-': columns
 * that the batch had, then that it lacked, and so on A recorded column that the same source no
 * longer sends gets DROPPED_COLUMN_MARK for good. */
#pragma once
#include "bigquery/batch.h"

/* Adds that label to the entries of a commit to `table`. Returns whether `commit_log` lacks it. */
bool bq_record_source_columns(json_t *entries, const json_t *commit_log, const json_t *table,
			      const struct bq_batch *batch);
/* Marks such columns among a table's `fields`. Returns whether it has changed any. */
bool bq_mark_dropped_columns(json_t *fields, const json_t *commit_log,
			     const struct bq_batch *batch);

/* Whether the batch lacks the target's `field` because of db-extract --exclude. */
bool bq_is_column_excluded(const struct bq_batch *batch, const json_t *field);
/* Whether the batch lacks the target's `field`, and its rows are to have NULL there. */
bool bq_is_column_cleared(const struct bq_batch *batch, const json_t *field);
