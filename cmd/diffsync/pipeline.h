/* Filters joined by pipes, as argument vectors. They run without a shell, and end with diffsync. */
#pragma once
#include "base/json.h"

#define MAX_STAGE_COUNT 8

/* Starts as {0}. */
struct pipeline {
	struct list stages[MAX_STAGE_COUNT];
	size_t stage_count;
};

/* Starts a stage, to which the next two add. */
void pipeline_add_stage(struct pipeline *pipeline, const char *tool);
void pipeline_add_operand(struct pipeline *pipeline, const char *operand);
/* `value` is NULL for a flag. */
void pipeline_add_option(struct pipeline *pipeline, const char *name, const char *value);
/* Appends the pipeline as a shell would take it. */
void pipeline_format(const struct pipeline *pipeline, struct buf *text);
void pipeline_release(struct pipeline *pipeline);
void buf_add_shell_word(struct buf *text, const char *word);

/* Receives each line that a stage logs, as the object that --log-format json gives. */
typedef void log_entry_handler(void *context, json_t *entry);

/* Appends the last stage's output, and returns its exit status; or -1 if the stages could not be
 * started, or a signal has stopped them. */
MUST_CHECK int pipeline_run(const struct pipeline *pipeline, struct buf *output,
			    log_entry_handler *handle_entry, void *context, struct error *err);
/* Runs one filter with one argument. Any status but 0 is a failure, and releases `output`. */
MUST_CHECK int pipeline_capture_tool(const char *tool, const char *argument, struct buf *output,
				     struct error *err);
