/* Running one table's pipelines, and recording what came of them. */
#pragma once
#include "option_registry.h"
#include "protocol/position.h"
#include "table_task.h"

/* Whether the table is unchanged since the target last got all of its rows. */
bool table_sync_is_idle(const struct table_task *task, const struct sync_settings *settings);
/* Sets the task's result, totals, output and status. Threads may run different tasks at once. */
void table_sync_run(struct table_task *task, const struct option_registry *registry);
/* Records and reports a failure of diffsync's own, with the command that resolves it. */
void table_sync_fail(struct table_task *task, const struct sync_settings *settings,
		     struct error *err);
/* Returns 1 if a position is saved at `url`, else 0, or -1. `copy`, which may be NULL, gets that
 * position, to free, or NULL. */
MUST_CHECK int read_saved_position(const char *url, struct position **copy, struct error *err);
