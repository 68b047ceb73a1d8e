/* --metrics: gauges in Prometheus's text format, for a node exporter's textfile collector. */
#pragma once
#include "task_list.h"

/* Replaces the file atomically. If the run `has_failed` as a whole and has no tasks, every table
 * that the file had counts as failed. */
MUST_CHECK int metrics_write(const char *path, const struct task_list *list, bool has_failed,
			     struct error *err);
