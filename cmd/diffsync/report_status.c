#include "report.h"

#include "base/calendar.h"
#include "cli/log.h"

#define MONTH (30 * DAY)
/* A shorter time is mostly the first load. */
#define MIN_PROJECTION_SPAN HOUR

/* The rate since the table's first run, or -1 if that is too recent. */
static int64_t project_monthly_bytes(const struct table_status *table)
{
	int64_t span = time_get_now() - table->billed_since;

	if (!table->billed_since || span < MIN_PROJECTION_SPAN)
		return -1;
	return (int64_t)((double)table->bytes_billed * (double)MONTH / (double)span);
}

static json_t *format_time(int64_t time)
{
	char text[TIME_BUFFER_SIZE];

	return time ? json_string(format_timestamp(text, time_floor(time, SECOND))) : json_null();
}

static json_t *describe_status(const char *target, const struct table_status *table)
{
	int64_t monthly_bytes = project_monthly_bytes(table);

	return json_pack(
		"{ss ss? ss? so so so sI so ss?}", "table", target, "strategy",
		strategy_get_name(table->strategy), "result", table_result_get_name(table->result),
		"last_success", format_time(table->last_success), "lag_seconds",
		table->data_time ? json_integer(MAX(time_get_now() - table->data_time, 0) / SECOND)
				 : json_null(),
		"last_verification", format_time(table->last_verification), "bytes_billed",
		(json_int_t)table->bytes_billed, "bytes_billed_per_month",
		monthly_bytes < 0 ? json_null() : json_integer(monthly_bytes), "last_error",
		table->error);
}

static const struct {
	const char *member, *heading;
	int width;
} status_columns[] = {
	{"result", "result", -10},
	{"strategy", "strategy", -8},
	{"last_success", "last success", -20},
	{"lag_seconds", "lag (s)", 9},
	{"last_verification", "last verification", -20},
	{"bytes_billed", "billed", 14},
	{"bytes_billed_per_month", "per month", 16},
	{"table", "table", 0},
};

/* The heading for a NULL `row`. */
static void add_status_row(struct buf *text, const json_t *row)
{
	for (size_t i = 0; i < ARRAY_LENGTH(status_columns); i++) {
		const json_t *value = json_get_member(row, status_columns[i].member);
		const char *cell = row ? json_string_value(value) : status_columns[i].heading;

		buf_add_text(text, i ? "  " : "");
		if (json_is_integer(value))
			buf_printf(text, "%*lld", status_columns[i].width,
				   json_integer_value(value));
		else
			buf_printf(text, "%*s", status_columns[i].width, cell ?: "-");
	}
	buf_add_char(text, '\n');
	if (json_get_text(row, "last_error"))
		buf_printf(text, "  last error: %s\n", json_get_text(row, "last_error"));
}

int report_status(const struct sync_status *status, const struct sync_settings *settings,
		  struct error *err)
{
	struct buf text = {0};
	const char *target;
	int exit_status = 0;
	json_t *entry;

	if (json_object_size(status->tables) == 0) {
		error_set(err, ERR_FAILED, "no run has saved a status under '%s'",
			  settings->state_prefix);
		return error_add_hint(err, "give the --state and --source-id that the sync has");
	}
	if (!log_is_json())
		add_status_row(&text, NULL);
	json_object_foreach(status->tables, target, entry) {
		struct table_status table = {0};

		sync_status_get_table(status, target, &table);
		json_t *row = describe_status(target, &table);
		if (!settings->includes.count ||
		    globs_match_table(&settings->includes, table.name ?: "",
				      table.qualified_name ?: "")) {
			exit_status |= table.result == RESULT_FAILED;
			if (log_is_json())
				report_add_json_line(&text, json_incref(row));
			else
				add_status_row(&text, row);
		}
		json_decref(row);
		table_status_release(&table);
	}
	return report_write_text(&text, err) < 0 ? -1 : exit_status;
}
