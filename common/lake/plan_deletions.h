/* What a commit deletes is decided before it is recorded, so that a slow run which applies an old
 * plan can never touch a later commit's files. */
#pragma once
#include "lake/staged_files.h"

/* Arrays of the ids of earlier commits, or NULL. */
struct earlier_commits {
	const json_t *superseded; /* the stream repeats their range */
	bool is_covered;	  /* and has every row of theirs, unchanged */
	const json_t *listed;	  /* their files get STEP_LIST steps */
};

/* The files that a commit deletes or overwrites. Starts as {0}. */
struct deletions {
	json_t *emptied_partitions; /* a set of paths */
	json_t *file_counts;	    /* by partition path */
	uint64_t file_count, overwrite_count;
	bool keeps_external_files;
	bool has_unlinkable_file; /* external, in a bucket, or behind a symbolic link */
};

/* Lists the table, fills `deletions` and adds the steps to `plan`. */
MUST_CHECK int deletions_plan_files(struct deletions *deletions, struct commit_plan *plan,
				    const struct lake_table *table,
				    const struct lake_request *request,
				    const struct staged_files *staged,
				    struct earlier_commits earlier, struct error *err);
void deletions_release(struct deletions *deletions);
