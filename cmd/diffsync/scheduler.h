/* Runs the tasks, --jobs at a time, between two updates of the saved status. */
#pragma once
#include "task_list.h"

/* Leaves a result in every task. Fails if the status cannot be saved first, or on a signal. */
MUST_CHECK int scheduler_run(struct task_list *list, const struct option_registry *registry,
			     struct error *err);
MUST_CHECK int scheduler_save_results(struct task_list *list, const struct sync_settings *settings,
				      struct error *err);
