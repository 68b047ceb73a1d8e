/* Messages on stderr. Each is one write, so that the stages of a pipe do not mix their lines. */
#pragma once
#include "base/json.h"

#include <stdbool.h>

#define ERASE_TO_LINE_END "\033[K"

void log_setup(const char *tool, bool verbose, bool as_json);
const char *log_get_tool_name(void);
bool log_is_verbose(void);
bool log_is_json(void);
/* Whether a person is watching the messages. */
bool log_is_on_terminal(void);

/* Only with --verbose. */
PRINTF_LIKE(1, 2) void log_verbose(const char *format, ...);
/* Something that the user should know although the run goes on. */
PRINTF_LIKE(1, 2) void log_note(const char *format, ...);
/* The one report of a failure, with its hints. Prints nothing if another stage has reported it. */
void log_error(const struct error *err);
/* Only in the JSON log: the cost of one query, which a failed run has no receipt to report. */
void log_bytes_billed(int64_t byte_count);

/* A line of the JSON log. `hint` may be NULL. */
json_t *log_make_entry(const char *level, const char *message, const char *hint);
/* Prints such a line, which may be another tool's, in our own log format. */
void log_forward_entry(const json_t *entry);
