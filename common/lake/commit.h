/* A write to a lake table: lake_commit_begin(), stage the files, then lake_commit_publish(). */
#pragma once
#include "lake/idempotent_append.h"
#include "lake/plan_deletions.h"

/* The result of one attempt, on top of the metadata as last read. Starts as {0}. */
struct lake_commit {
	struct table_metadata next;
	struct commit_plan plan;
	struct append_decision decision;
	struct deletions deletions;
	bool may_be_recorded; /* so the staged files must not be discarded */
};

/* Checks what can be checked before any upload, and creates the table. Its metadata must be read.
 */
MUST_CHECK int lake_commit_begin(struct lake_table *table, const struct lake_request *request,
				 struct staged_files *staged, struct error *err);
/* ERR_CONFLICT if the table was removed or a later run has cancelled this one. */
MUST_CHECK int lake_commit_check_not_cancelled(const struct table_metadata *metadata,
					       const struct lake_request *request,
					       const struct commit_id *commit_id,
					       struct error *err);
/* Records and applies the commit, with retries after conflicts. A dry run only fills `commit`. */
MUST_CHECK int lake_commit_publish(struct lake_commit *commit, struct lake_table *table,
				   const struct lake_request *request,
				   const struct staged_files *staged, struct error *err);
void lake_commit_release(struct lake_commit *commit);
