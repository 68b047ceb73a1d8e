#include "metrics.h"

#include "base/calendar.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/number.h"
#include "store/store.h"

#define MAX_METRICS_SIZE (64 * MIB)
#define GAUGE_PREFIX "diffsync_"
#define LABEL_START "{table=\""

enum gauge {
	GAUGE_SUCCESS,
	GAUGE_ROWS,
	GAUGE_BYTES_BILLED,
	GAUGE_LAST_SUCCESS,
	GAUGE_SNAPSHOT,
	GAUGE_LAG,
	GAUGE_COUNT
};

static const struct {
	const char *name, *help;
} gauges[GAUGE_COUNT] = {
	{"success", "Whether the last run succeeded."},
	{"rows", "Rows that the last run moved."},
	{"bytes_billed", "Bytes that BigQuery billed for the last run, failed queries included."},
	{"last_success_timestamp_seconds", "When the last good run ended."},
	{"snapshot_timestamp_seconds",
	 "The copy has every write from before this time that its strategy sees."},
	{"lag_seconds", "How far the copy was behind when this file was written."},
};

/* `tables` has an object of gauges for each table. */
static json_t *get_table_gauges(json_t *tables, const char *table)
{
	if (!json_object_get(tables, table))
		json_object_set_new_nocheck(tables, table, json_object());
	return json_object_get(tables, table);
}

static void parse_line(json_t *tables, char *line)
{
	char *label = strstr(line, LABEL_START), *end = strstr(line, "\"} ");
	int64_t value;

	if (strncmp(line, GAUGE_PREFIX, strlen(GAUGE_PREFIX)) != 0 || !label || !end ||
	    end < label + strlen(LABEL_START) || !parse_int64(end + 3, strlen(end + 3), &value))
		return;
	*label = *end = '\0';
	json_object_set_new(get_table_gauges(tables, label + strlen(LABEL_START)),
			    line + strlen(GAUGE_PREFIX), json_integer(value));
}

/* A file that is missing or cannot be read has no tables. */
static json_t *read_previous_gauges(const char *path)
{
	json_t *tables = json_object();
	struct buf text = {0};
	struct error ignored;
	char *rest;

	if (io_read_file(path, &text, MAX_METRICS_SIZE, &ignored) == 0)
		for (char *line = strtok_r(buf_get_text(&text), "\n", &rest); line;
		     line = strtok_r(NULL, "\n", &rest))
			parse_line(tables, line);
	buf_release(&text);
	return tables;
}

static void set_gauge(json_t *values, enum gauge gauge, int64_t value)
{
	json_object_set_new(values, gauges[gauge].name, json_integer(value));
}

/* A table that has not succeeded keeps the times that the file had. */
static void update_table_gauges(json_t *values, const struct table_task *task)
{
	bool is_ok = task->result == RESULT_OK;
	int64_t last_success = is_ok ? time_get_now() : task->status.last_success;

	set_gauge(values, GAUGE_SUCCESS, task->result != RESULT_FAILED);
	set_gauge(values, GAUGE_ROWS, task->totals.row_count);
	set_gauge(values, GAUGE_BYTES_BILLED, task->totals.bytes_billed);
	if (last_success && (is_ok || !json_object_get(values, gauges[GAUGE_LAST_SUCCESS].name)))
		set_gauge(values, GAUGE_LAST_SUCCESS, last_success / SECOND);
	if (task->status.data_time &&
	    (is_ok || !json_object_get(values, gauges[GAUGE_SNAPSHOT].name)))
		set_gauge(values, GAUGE_SNAPSHOT, task->status.data_time / SECOND);
}

static json_t *collect_gauges(const char *path, const struct task_list *list, bool has_failed)
{
	json_t *previous = read_previous_gauges(path), *tables = json_object(), *values;
	const char *table;

	for (size_t i = 0; i < list->count; i++) {
		values = get_table_gauges(previous, list->tasks[i].target);
		update_table_gauges(values, &list->tasks[i]);
		json_object_set(tables, list->tasks[i].target, values);
	}
	if (has_failed && !list->count) {
		json_object_foreach(previous, table, values)
			update_table_gauges(values, &(struct table_task){.result = RESULT_FAILED});
		json_object_update(tables, previous);
	}
	json_object_foreach(tables, table, values) {
		int64_t snapshot = json_get_int(values, gauges[GAUGE_SNAPSHOT].name, -1);

		if (snapshot >= 0)
			set_gauge(values, GAUGE_LAG, MAX(time_get_now() / SECOND - snapshot, 0));
	}
	json_decref(previous);
	return tables;
}

static void add_gauge_heading(struct buf *text, const char *name, const char *help)
{
	buf_printf(text, "# HELP " GAUGE_PREFIX "%s %s\n# TYPE " GAUGE_PREFIX "%s gauge\n", name,
		   help, name);
}

static void format_gauges(struct buf *text, json_t *tables, bool has_failed)
{
	const char *table;
	json_t *values;

	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		add_gauge_heading(text, gauges[gauge].name, gauges[gauge].help);
		json_object_foreach(tables, table, values) {
			const json_t *value = json_object_get(values, gauges[gauge].name);

			if (value)
				buf_printf(text, GAUGE_PREFIX "%s" LABEL_START "%s\"} %lld\n",
					   gauges[gauge].name, table, json_integer_value(value));
		}
	}
	add_gauge_heading(text, "run_success", "Whether the last run succeeded for every table.");
	buf_printf(text, GAUGE_PREFIX "run_success %d\n", !has_failed);
}

int metrics_write(const char *path, const struct task_list *list, bool has_failed,
		  struct error *err)
{
	json_t *tables = collect_gauges(path, list, has_failed);
	struct store *store = store_open(path, err);
	struct buf text = {0};

	format_gauges(&text, tables, has_failed);
	struct http_body body = {.data = text.data, .length = text.length};
	int rc = store ? store_put(store, store_get_path(store), &body, err) : -1;
	store_free(store);
	buf_release(&text);
	json_decref(tables);
	return rc < 0 ? error_wrap(err, "cannot write --metrics '%s'", path) : 0;
}
