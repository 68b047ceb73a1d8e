/* Swaps several files of a directory atomically, through symbolic links. */
#pragma once
#include "lake/table.h"

/* Whether the file system has symbolic links and RENAME_EXCHANGE. */
bool link_swap_is_supported(const struct lake_table *table, const char *commit_id);
/* Makes the files of the plan's STEP_LINK steps show their new data, or none, atomically. */
MUST_CHECK int link_swap_switch_files(const struct lake_table *table,
				      const struct commit_plan *plan, struct error *err);
/* Removes the old data, once the plan's other steps have removed the links. */
MUST_CHECK int link_swap_remove_old_data(const struct lake_table *table,
					 const struct commit_plan *plan, struct error *err);
