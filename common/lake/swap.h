/* An atomic swap is one operation on a partition, or on an unpartitioned table: one new file
 * overwrites the only old one, under that file's name. S3 needs the key when an upload begins, so
 * the old files are listed before the input is read, and the commit checks that they still apply.
 * A deleted name is never used again, so a delayed run that repeats a deletion does no harm. */
#pragma once
#include "lake/plan_deletions.h"

/* Fills `overwrite_targets`. An append overwrites only the files of `retried_commits`. */
MUST_CHECK int swap_list_targets(struct staged_files *staged, const struct lake_table *table,
				 const struct lake_request *request, const json_t *retried_commits,
				 struct error *err);
/* Fails unless one operation swaps each partition; adds STEP_LINK steps where that needs them. */
MUST_CHECK int swap_plan_atomic(struct commit_plan *plan, const struct lake_table *table,
				const struct lake_request *request,
				const struct staged_files *staged,
				const struct deletions *deletions, struct error *err);
/* Fails if a replace of `old_file_count` files changes the schema in a way that is not atomic. */
MUST_CHECK int swap_check_schema(const struct lake_table *table, const struct lake_request *request,
				 uint64_t old_file_count, struct error *err);
