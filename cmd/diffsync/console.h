/* Standard error, which the tables' threads share: each message once, and on a terminal a line of
 * progress for each running table. */
#pragma once
#include "base/json.h"
#include "table_task.h"

/* Takes a log entry. A note or error that another table has had is only counted. */
void console_report_entry(const struct table_task *task, json_t *entry);
PRINTF_LIKE(2, 3) void console_report_note(const struct table_task *task, const char *format, ...);
void console_report_error(const struct table_task *task, const struct error *err);

void console_start_progress(size_t table_count);
/* `phase` is a constant, or NULL once the table is done. */
void console_set_phase(const struct table_task *task, const char *phase);
void console_redraw_progress(void);
/* Removes the progress, and names the tables whose messages were not shown. */
void console_finish(void);
