#include "report.h"

#include "base/io.h"
#include "cli/log.h"

#include <inttypes.h>
#include <unistd.h>

int report_write_text(struct buf *text, struct error *err)
{
	int rc = io_write(STDOUT_FILENO, text->data, text->length, "the output", err);

	buf_release(text);
	return rc;
}

int report_write_output(const struct task_list *list, const struct sync_settings *settings,
			struct error *err)
{
	struct buf text = {0};

	if (settings->print)
		buf_add_text(&text, "# with the database's URL in DIFFSYNC_DB_URL\n");
	for (size_t i = 0; i < list->count; i++)
		buf_add(&text, list->tasks[i].output.data, list->tasks[i].output.length);
	return report_write_text(&text, err);
}

void report_add_json_line(struct buf *text, json_t *object)
{
	buf_add_json(text, object);
	buf_add_char(text, '\n');
	json_decref(object);
}

static void add_summary_row(struct buf *text, const char *result, const struct task_totals *totals,
			    const char *table)
{
	buf_printf(text, "%-9s", result);
	if (totals)
		buf_printf(text, " %12" PRId64 " %14" PRId64 " %8.1f %14" PRId64, totals->row_count,
			   totals->byte_count, totals->seconds, totals->bytes_billed);
	buf_printf(text, "  %s\n", table);
}

static void add_task_summary(struct buf *text, const struct table_task *task, bool has_totals)
{
	const char *result = table_result_get_name(task->result);
	const struct task_totals *totals = &task->totals;

	if (!log_is_json()) {
		add_summary_row(text, task->result == RESULT_FAILED ? "FAILED" : result,
				has_totals ? totals : NULL, task->target);
		return;
	}
	json_t *object = json_pack("{ss ss ss}", "tool", "diffsync", "table", task->target,
				   "result", result);
	if (has_totals)
		json_object_update_new(object, json_pack("{sI sI sf sI}", "rows",
							 (json_int_t)totals->row_count, "bytes",
							 (json_int_t)totals->byte_count, "seconds",
							 totals->seconds, "bytes_billed",
							 (json_int_t)totals->bytes_billed));
	report_add_json_line(text, object);
}

static size_t count_results(const struct task_list *list, enum table_result result)
{
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++)
		count += list->tasks[i].result == result;
	return count;
}

static void add_total_row(struct buf *text, const struct task_list *list, bool has_totals)
{
	struct task_totals sum = {0};
	struct buf counts = {0};

	for (size_t i = 0; i < list->count; i++) {
		sum.row_count += list->tasks[i].totals.row_count;
		sum.byte_count += list->tasks[i].totals.byte_count;
		sum.seconds += list->tasks[i].totals.seconds;
		sum.bytes_billed += list->tasks[i].totals.bytes_billed;
	}
	buf_printf(&counts, "%zu table%s, %zu failed", list->count, list->count == 1 ? "" : "s",
		   count_results(list, RESULT_FAILED));
	if (!has_totals)
		buf_printf(&counts, ", %zu different", count_results(list, RESULT_DIFFERS));
	add_summary_row(text, "total", has_totals ? &sum : NULL, buf_get_text(&counts));
	buf_release(&counts);
}

static void add_closing_hints(struct buf *text, const struct sync_settings *settings, int status)
{
	if (status == 5)
		buf_add_text(
			text,
			"diffsync: hint: --repair instead of --check removes the differences\n");
	if (status != 1)
		return;
	buf_add_text(
		text,
		"diffsync: hint: give a stage's option inside --options '...', or for one table in --config\n");
	if (settings->state_prefix)
		buf_printf(
			text,
			"diffsync: hint: a table's state is %sTABLE; --print shows its pipeline\n",
			settings->state_prefix);
}

int report_summarize(const struct task_list *list, const struct sync_settings *settings)
{
	bool has_totals = settings->action != ACTION_CHECK;
	int status = count_results(list, RESULT_DIFFERS) ? 5 : 0;
	struct buf text = {0};

	if (count_results(list, RESULT_FAILED))
		status = 1;
	if (settings->print)
		return status;
	if (!log_is_json() && has_totals)
		buf_printf(&text, "%-9s %12s %14s %8s %14s  table\n", "result", "rows", "bytes",
			   "seconds", settings->dry_run ? "to be billed" : "billed");
	else if (!log_is_json())
		add_summary_row(&text, "result", NULL, "table");
	for (size_t i = 0; i < list->count; i++)
		add_task_summary(&text, &list->tasks[i], has_totals);
	if (!log_is_json()) {
		add_total_row(&text, list, has_totals);
		add_closing_hints(&text, settings, status);
	}
	fputs(buf_get_text(&text), stderr);
	buf_release(&text);
	return status;
}
