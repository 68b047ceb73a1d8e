/* What diffsync prints: a run's output and summary, --status and --print-config. */
#pragma once
#include "task_list.h"

/* Writes each table's receipts, report or pipelines to stdout, in the order of the tables. */
MUST_CHECK int report_write_output(const struct task_list *list,
				   const struct sync_settings *settings, struct error *err);
/* Writes the closing table to stderr, and returns the run's exit status. */
int report_summarize(const struct task_list *list, const struct sync_settings *settings);
/* Returns the exit status, or -1. */
MUST_CHECK int report_status(const struct sync_status *status, const struct sync_settings *settings,
			     struct error *err);
MUST_CHECK int report_config(const struct task_list *list, const struct sync_settings *settings,
			     const char *state, struct error *err);

/* Writes to stdout, and releases `text`. */
MUST_CHECK int report_write_text(struct buf *text, struct error *err);
/* Takes over `object`. */
void report_add_json_line(struct buf *text, json_t *object);
