#include "source_table.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"
#include "pipeline.h"
#include "protocol/column_name.h"

#include <fnmatch.h>

static const char *const strategy_names[] = {
	[STRATEGY_REPLACE] = "replace",
	[STRATEGY_DIFF] = "diff",
	[STRATEGY_CURSOR] = "cursor",
	[STRATEGY_XMIN] = "xmin",
};

const char *strategy_get_name(enum strategy strategy)
{
	return strategy_names[strategy];
}

enum strategy strategy_parse(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(strategy_names); i++)
		if (text_is_equal(name, strategy_names[i]))
			return (enum strategy)i;
	return STRATEGY_NONE;
}

static struct source_table parse_table(const json_t *document)
{
	struct source_table table = {
		.table = json_get_text(document, "table") ?: "",
		.name = json_get_text(document, "name") ?: "",
		.qualified_name = json_get_text(document, "qualified_name") ?: "",
		.target = json_get_text(document, "target") ?: "",
		.key = json_get_text(document, "key_option"),
		.update_cursor = json_get_text(document, "update_cursor"),
		.options = json_get_text(document, "options"),
		.server = json_get_text(document, "server") ?: "",
		.version = json_get_text(document, "version"),
		.error = json_get_text(document, "error"),
		.columns = json_get_member(document, "columns"),
		.strategy = strategy_parse(json_get_text(document, "strategy")),
		.row_count = json_get_int(document, "rows", 0),
		.is_selected = json_is_true(json_get_member(document, "selected")),
		.is_large = json_is_true(json_get_member(document, "large")),
		.is_cursor_indexed =
			json_is_true(json_get_member(document, "update_cursor_indexed")),
		.has_xmin = json_is_true(json_get_member(document, "has_xmin")),
		.has_children = json_is_true(json_get_member(document, "has_children")),
	};

	parse_instant(json_get_text(document, "data_time"), &table.data_time);
	return table;
}

static int parse_listing(struct source_listing *listing, struct buf *text, struct error *err)
{
	listing->documents = json_array();
	for (const char *line = buf_get_text(text); *line; line += *line == '\n') {
		size_t length = strcspn(line, "\n");

		if (json_array_append_new(listing->documents, json_parse(line, length, err)) < 0)
			return error_wrap(err, "cannot read the output of db-tables");
		line += length;
	}
	listing->count = json_array_size(listing->documents);
	listing->tables = xcalloc(listing->count + 1, sizeof(*listing->tables));
	for (size_t i = 0; i < listing->count; i++)
		listing->tables[i] = parse_table(json_array_get(listing->documents, i));
	return 0;
}

/* The error of db-tables becomes ours, so that the status and the metrics can record it. */
static void handle_listing_entry(void *context, json_t *entry)
{
	const char *hint = json_get_text(entry, "hint");

	if (!json_has_text(entry, "level", "error")) {
		log_forward_entry(entry);
		return;
	}
	error_set(context, ERR_FAILED, "%s", json_get_text(entry, "message") ?: "");
	if (hint)
		error_add_hint(context, "%s", hint);
}

static void add_each_option(struct pipeline *pipeline, const char *name, const struct list *values)
{
	for (size_t i = 0; i < values->count; i++)
		pipeline_add_option(pipeline, name, values->items[i]);
}

int source_listing_read(struct source_listing *listing, const struct sync_settings *settings,
			const struct list *skipped, const struct list *views, struct error *err)
{
	struct pipeline pipeline = {0};
	struct buf output = {0};

	pipeline_add_stage(&pipeline, "db-tables");
	pipeline_add_option(&pipeline, "inspect", NULL);
	if (settings->table_list)
		pipeline_add_option(&pipeline, "from", settings->table_list);
	add_each_option(&pipeline, "include", &settings->includes);
	add_each_option(&pipeline, "exclude", &settings->excludes);
	add_each_option(&pipeline, "exclude", skipped);
	add_each_option(&pipeline, "view", views);
	error_set(err, ERR_FAILED, "db-tables failed");
	int status = pipeline_run(&pipeline, &output, handle_listing_entry, err, err);
	int rc = status == 0 ? parse_listing(listing, &output, err) : -1;
	if (status == 2)
		err->kind = ERR_USAGE;
	if (status == 75)
		err->kind = ERR_RETRY;
	pipeline_release(&pipeline);
	buf_release(&output);
	return rc;
}

void source_listing_release(struct source_listing *listing)
{
	json_decref(listing->documents);
	free(listing->tables);
}

bool glob_is_literal(const char *glob)
{
	return !strpbrk(glob, "*?[");
}

bool glob_matches_table(const char *glob, const char *name, const char *qualified_name)
{
	return fnmatch(glob, name, 0) == 0 || fnmatch(glob, qualified_name, 0) == 0;
}

bool globs_match_table(const struct list *globs, const char *name, const char *qualified_name)
{
	for (size_t i = 0; i < globs->count; i++)
		if (glob_matches_table(globs->items[i], name, qualified_name))
			return true;
	return false;
}

const char *source_table_find_column(const struct source_table *table, const char *name)
{
	const json_t *column;
	size_t i;

	if (json_array_has(table->columns, name))
		return name;
	json_array_foreach(table->columns, i, column)
		if (column_names_are_equal(json_string_value(column) ?: "", name))
			return json_string_value(column);
	return NULL;
}
