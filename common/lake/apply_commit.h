/* Applies a commit's plan. Any number of runs may do so concurrently, and repeatedly. */
#pragma once
#include "lake/table.h"

/* Applies the last commit's plan if it still exists; `known` is a copy of it, or NULL. Unless all
 * its files could be published, deletes nothing and sets the table's `incomplete_commit`. */
MUST_CHECK int lake_apply_last_commit(struct lake_table *table, const struct commit_plan *known,
				      struct error *err);
