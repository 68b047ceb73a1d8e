/* What a run asks of a table, and the preconditions that follow from that. */
#pragma once
#include "lake/table.h"
#include "protocol/delete_guard.h"
#include "protocol/ownership.h"
#include "protocol/write_policy.h"

/* Part of a format, which takes sync_state_get_url(). */
#define RESTART_HINT                                                                               \
	"to fill the table anew, run 'state-put --reset %s', then give --mode replace "            \
	"--allow-filtered --allow-non-atomic once"

/* The values are hashed into file names, so they can never change. */
enum lake_mode { LAKE_REPLACE = 0, LAKE_REPLACE_PARTITIONS = 1, LAKE_APPEND = 2 };
/* For files that another program wrote. */
enum external_file_policy { EXTERNAL_REJECT, EXTERNAL_KEEP, EXTERNAL_DELETE };

/* Borrows all that it points to. */
struct lake_request {
	enum lake_mode mode;
	const struct header *header;
	const struct trailer *trailer; /* valid after the end marker */
	struct write_request policy;
	struct ownership_request ownership;
	struct delete_guard delete_guard; /* for LAKE_REPLACE */
	enum external_file_policy external_files;
	const struct list *revealed_columns;
	bool requires_new_table; /* filtered rows, and the user gave no mode */
	bool requires_atomic_swap;
	bool allow_repeats;
	bool lists_committed_files; /* plan STEP_LIST steps if the rows are already committed */
	bool dry_run;
};

/* Runs of one job replace or append the same rows, so a later one can cancel an earlier one. */
uint32_t lake_compute_job_hash(const struct header *header, enum lake_mode mode,
			       const char *partition_path);
/* Fails if the stream's rows are older than those of `table_snapshot`. */
MUST_CHECK int lake_check_snapshot_order(const struct header *header, int64_t table_snapshot,
					 struct error *err);
int lake_reject_missing_mode(struct error *err); /* returns -1 */
/* The table's `redacted_columns` once the request has committed, to free. */
json_t *lake_request_merge_redactions(const struct lake_request *request,
				      const struct table_metadata *metadata);
/* Rejects a table that does not match the stream's owner, state, redactions or schema. */
MUST_CHECK int lake_request_check_table(const struct lake_request *request,
					const struct lake_table *table, struct error *err);
