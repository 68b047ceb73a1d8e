/* The tables of a run, from the source's listing, the user's options and the saved status. */
#pragma once
#include "table_rules.h"
#include "table_task.h"

/* Starts as {0}. */
struct task_list {
	struct source_listing listing;
	struct table_task *tasks;
	size_t count;
	struct list skipped_targets; /* that have a status, and are no longer to be synced */
};

/* What decides a table's options. */
struct option_sources {
	const struct config *config;
	struct option_registry *registry;
	const struct option_set *command_line;
};

/* A table that cannot be synced as asked gets a failed task, and stops no other. */
MUST_CHECK int task_list_build(struct task_list *list, const struct option_sources *sources,
			       const struct sync_status *status, struct error *err);
/* After a failure to list the tables: a failed task for each that the run would have synced. */
void task_list_fail_known(struct task_list *list, const struct option_sources *sources,
			  const struct sync_status *status, const char *message);
/* Reads a value of --reconcile-every. */
MUST_CHECK int parse_reconcile_interval(const char *text, int64_t *interval, struct error *err);
void task_list_release(struct task_list *list);
