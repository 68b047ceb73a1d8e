/* Choosing how a table is synced. The choice is saved, and changes only in ways that lose nothing.
 */
#pragma once
#include "table_task.h"

/* Sets the strategy, cursor and key in the task's status. Returns 0, with a note in `change` if the
 * saved strategy was another; or -1 if no strategy is safe. `has_position` says that a cursor's
 * position is saved. */
MUST_CHECK int strategy_choose(struct table_task *task, const struct sync_settings *settings,
			       bool has_position, struct buf *change, struct error *err);
/* After a reconciliation has found writes that the cursor missed. Returns false if it stays. */
bool strategy_abandon_cursor(struct table_task *task);
