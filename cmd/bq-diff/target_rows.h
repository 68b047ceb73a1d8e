/* The target's side. Each of the first three calls scans it once. */
#pragma once
#include "diff/key_spool.h"
#include "query.h"

/* Compares its buckets with the source's, and fills in `differs` and the counts of rows. */
MUST_CHECK int target_compare_buckets(struct target_query *q, struct bucket_table *table,
				      struct error *err);
/* Puts the rows of the buckets that differ in `candidates`. */
MUST_CHECK int target_add_candidates(struct target_query *q, const struct bucket_table *table,
				     struct key_spool *keys, struct spill_partitions *candidates,
				     struct error *err);
/* For each of the source's `lines`, appends to `names` the columns in which the target differs. */
MUST_CHECK int target_find_changed_columns(struct target_query *q, const struct list *lines,
					   struct list *names, struct error *err);
/* Notes the first query and what it would read, which it counts as billed. */
MUST_CHECK int target_show_plan(struct target_query *q, struct error *err);
