/* One table's part in a run: how it is to be synced, and what came of that. */
#pragma once
#include "option_set.h"
#include "sync_status.h"

#include <stdlib.h>

#define DIGEST_LENGTH 16

struct task_totals {
	int64_t row_count, byte_count, bytes_billed;
	double seconds;
};

/* Starts as {0}. */
struct table_task {
	const struct source_table *source; /* NULL for a table that is no longer visible */
	char *target;
	struct option_set options;
	int64_t reconcile_interval;
	int max_rows;
	bool is_strategy_fixed;		 /* by the user */
	bool needs_reconciliation;	 /* at once, since its strategy has changed */
	char shape[DIGEST_LENGTH + 1];	 /* of the columns, options and destination */
	char version[DIGEST_LENGTH + 1]; /* of that and the rows; "" if unknown */
	struct table_status status;	 /* as saved, and then as it is to be saved */

	bool is_started;	  /* by this run, which may then write to the target */
	enum table_result result; /* of this run; RESULT_NONE until it is decided */
	struct task_totals totals;
	struct buf output; /* receipts, a report or pipelines */
};

static inline void table_task_release(struct table_task *task)
{
	free(task->target);
	option_set_release(&task->options);
	table_status_release(&task->status);
	buf_release(&task->output);
}
