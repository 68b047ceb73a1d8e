#include "report.h"

#include "base/calendar.h"

#include <inttypes.h>

/* A JSON string is a YAML scalar too. */
static void add_yaml_text(struct buf *text, const char *value)
{
	json_t *string = json_make_lossy_string(value);
	char *quoted = json_dumps(string, JSON_ENCODE_ANY);

	buf_add_text(text, quoted ?: "");
	free(quoted);
	json_decref(string);
}

static void add_setting(struct buf *text, const char *key, const char *value)
{
	if (!value)
		return;
	buf_printf(text, "%s: ", key);
	add_yaml_text(text, value);
	buf_add_char(text, '\n');
}

static void add_entry_options(struct buf *text, const struct option_set *options)
{
	json_t *entry = json_object();

	for (size_t i = 0; i < options->count; i++) {
		const struct stage_option *option = &options->items[i];
		const char *key =
			strcmp(option->name, STRATEGY_OPTION) == 0 ? "strategy" : option->name;
		struct list values = {0};

		if (!option_is_cumulative(key)) {
			json_object_set_new(entry, key,
					    option->value ? json_string(option->value)
							  : json_true());
			continue;
		}
		if (strcmp(key, "exclude") == 0 || strcmp(key, "ignore") == 0)
			list_append_names(&values, option->value);
		else
			list_append(&values, option->value);
		if (!json_object_get(entry, key))
			json_object_set_new(entry, key, json_array());
		for (size_t j = 0; j < values.count; j++)
			json_array_append_new(json_object_get(entry, key),
					      json_string(values.items[j]));
		list_release(&values);
	}
	char *flow_mapping = json_dumps(entry, 0);
	buf_add_text(text, flow_mapping ?: "{}");
	free(flow_mapping);
	json_decref(entry);
}

static void add_table_entry(struct buf *text, const struct table_task *task,
			    const struct sync_settings *settings)
{
	const struct table_status *status = &task->status;
	struct option_set options = {0};

	for (size_t i = 0; i < task->options.count; i++)
		option_set_add(&options, task->options.items[i].name, task->options.items[i].value);
	if (settings->table_list && status->strategy) {
		option_set_add(&options, STRATEGY_OPTION, strategy_get_name(status->strategy));
		if (status->key)
			option_set_add(&options, "key", status->key);
		if (status->strategy == STRATEGY_CURSOR)
			option_set_add(&options, "cursor", status->cursor);
	}
	if (settings->includes.count || settings->table_list)
		option_set_add(&options, SKIP_KEY, "false");
	buf_add_text(text, "  ");
	add_yaml_text(text, status->qualified_name);
	buf_add_text(text, ": ");
	add_entry_options(text, &options);
	buf_printf(text, "  # %s, about %" PRId64 " rows\n",
		   strategy_get_name(status->strategy) ?: "cannot be read",
		   task->source->row_count);
	option_set_release(&options);
}

int report_config(const struct task_list *list, const struct sync_settings *settings,
		  const char *state, struct error *err)
{
	struct buf text = {0};

	buf_add_text(
		&text,
		"# diffsync --config FILE, with the database's URL in DIFFSYNC_DB_URL or as `source`\n");
	add_setting(&text, "destination", settings->destination);
	add_setting(&text, "state", state);
	add_setting(&text, "glue", settings->glue_database);
	add_setting(&text, "metrics", settings->metrics_path);
	add_setting(&text, "source-id", settings->source_id);
	add_setting(&text, "target-prefix", settings->target_prefix);
	add_setting(&text, "format", settings->format == FORMAT_PARQUET ? "parquet" : NULL);
	add_setting(&text, "append", settings->append ? "true" : NULL);
	if (settings->reconcile_interval == RECONCILE_NEVER)
		add_setting(&text, "reconcile-every", "never");
	else
		buf_printf(&text, "reconcile-every: %" PRId64 "s\n",
			   settings->reconcile_interval / SECOND);
	buf_add_text(&text,
		     "defaults: {}  # such as {timezone: Asia/Tokyo}\n"
		     "tables:  # such as {skip: true}, {exclude: [COL]} or {mask: {COL: hmac}}\n");
	if (settings->includes.count || settings->table_list)
		buf_add_text(&text, "  \"*\": {skip: true}\n");
	for (size_t i = 0;
	     i < settings->excludes.count && !settings->includes.count && !settings->table_list;
	     i++) {
		buf_add_text(&text, "  ");
		add_yaml_text(&text, settings->excludes.items[i]);
		buf_add_text(&text, ": {skip: true}\n");
	}
	for (size_t i = 0; i < list->count; i++)
		if (list->tasks[i].source)
			add_table_entry(&text, &list->tasks[i], settings);
	return report_write_text(&text, err);
}
