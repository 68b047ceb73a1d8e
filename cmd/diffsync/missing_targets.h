/* A target that someone has dropped must be written again, although its source is unchanged. */
#pragma once
#include "task_list.h"

/* Ends the idleness of each task whose target is not found. A failure to look counts as that, and
 * the task's pipeline then reports it. */
void find_missing_targets(struct task_list *list, const struct sync_settings *settings);
