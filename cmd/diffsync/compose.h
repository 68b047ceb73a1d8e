/* A table's pipelines, as a user would write them by hand. */
#pragma once
#include "option_registry.h"
#include "pipeline.h"
#include "table_task.h"

enum pipeline_kind {
	PIPELINE_REPLACE,
	PIPELINE_REBUILD,    /* a replace that takes the source's columns, types and key */
	PIPELINE_FIRST_LOAD, /* one batch */
	PIPELINE_CHANGES,    /* past the saved position */
	PIPELINE_RESTART,    /* the first run of an append, which replaces the lake's table */
	PIPELINE_REPAIR,
	PIPELINE_RECONCILE, /* a repair that leaves to the sync what its cursor will find */
	PIPELINE_CHECK,
	PIPELINE_VALIDATE_OPTIONS, /* fails unless the saved position has the same masks and filter
				    */
};

void compose_pipeline(struct pipeline *pipeline, enum pipeline_kind kind,
		      const struct table_task *task, const struct option_registry *registry);
/* Whether bq-diff can tell the rows that the sync has yet to reach. */
bool compose_can_find_pending_rows(const struct table_task *task);
/* The URL of a strategy's position, to free. */
char *compose_position_url(const struct sync_settings *settings, const char *target,
			   enum strategy strategy);
