/* Uploads that no commit will publish. */
#pragma once
#include "lake/staged_files.h"

/* Adds the runs that `request` supersedes to `*cancelled_commits`, and the removal of their uploads
 * to `plan`. With `discards_staged`, that includes the run's own. */
MUST_CHECK int orphan_uploads_plan_removal(struct commit_plan *plan, json_t **cancelled_commits,
					   const struct lake_table *table,
					   const struct lake_request *request,
					   const struct staged_files *staged, bool discards_staged,
					   struct error *err);
/* Removes the run's own uploads; best effort. */
void orphan_uploads_discard_staged(const struct lake_table *table,
				   const struct staged_files *staged);
