/* The options of `out:`, apart from those of columns. */
#include "translation.h"

enum mode { APPEND, APPEND_DIRECT, REPLACE, REPLACE_BACKUP, DELETE_IN_ADVANCE };
enum auth { SERVICE_ACCOUNT, JSON_KEY, AUTHORIZED_USER, COMPUTE_ENGINE, APPLICATION_DEFAULT };

static const struct known_option other_out_options[] = {
	{"formatter encoders source_format field_delimiter encoding allow_quoted_newlines "
	 "compression",
	 IGNORED, "rows always travel as gzipped NDJSON"},
	{"path_prefix sequence_format file_ext delete_from_local_when_job_end", IGNORED,
	 "no local files are kept; 'tee FILE' after gzip-chunk keeps them"},
	{"auto_create_table", IGNORED, "a missing table is created"},
	{"schema_update_options", IGNORED, "new columns are added in every mode"},
	{"retain_column_descriptions retain_column_policy_tags", IGNORED,
	 "descriptions and policy tags are always kept"},
	{"job_status_max_polling_time job_status_polling_interval is_skip_job_result_check",
	 IGNORED, "every job is followed to its end"},
	{"with_rehearsal rehearsal_counts rehearsal_table temp_table", IGNORED,
	 "rows go to private staging tables first"},
	{"abort_on_error prevent_duplicate_insert", IGNORED,
	 "a load is committed atomically and once, or not at all"},
	{"open_timeout_sec timeout_sec send_timeout_sec read_timeout_sec retries", IGNORED,
	 "a failing request is tried again for DIFFSYNC_RETRY_TIME"},
	{"progress_log_interval sdk_log_level", IGNORED, "--verbose says what is being done"},
	{"application_name", IGNORED, "bq-load --label marks the jobs"},
	{"dataset_old table_old table_name_old", IGNORED,
	 "the option applies only to replace_backup"},
	{"auto_create_gcs_bucket", IGNORED, "the bucket must exist"},
	{"template_table", REJECTED,
	 "save its schema with 'bq show --schema', and name that file in out.schema_file"},
	{"payload_column payload_column_index", REJECTED, "select the columns themselves"},
	{"skip_file_generation", REJECTED_IF_ON, "Embulk's files cannot be loaded"},
	{"max_bad_records", REJECTED_IF_ON,
	 "no row is ever dropped; see db-extract --on-bad-value"},
	{"ignore_unknown_values", REJECTED_IF_ON,
	 "columns that the table lacks would be added; leave them out with in.select"},
	{"service_account_email p12_keyfile p12_keyfile_path", REJECTED, "use a JSON key"},
	{0},
};

/* Returns the key's project if the key is in the config, which is then not copied. */
static const char *translate_key(struct translation *t)
{
	int method = pop_choice(
		t, t->out, "auth_method",
		"service_account json_key authorized_user compute_engine application_default");
	bool is_inline = json_is_object(json_get_member(t->out.members, "json_keyfile"));
	const char *key = is_inline ? pop_text(t, pop_section(t, t->out, "json_keyfile"), "content")
				    : pop_text(t, t->out, "json_keyfile");
	struct error ignored;

	if (!key)
		return NULL;
	is_inline |= strchr(key, '{') || strstr(key, "PRIVATE KEY");
	const struct deferred_value *deferred =
		deferred_find_value(t->pool, pool_replace_text(t->pool, key, "\n", ""));
	if (method < 0 || method >= COMPUTE_ENGINE)
		add_comment(t, t->out, "json_keyfile", "out.auth_method does not use it");
	else if (!is_inline)
		buf_printf(&t->exports, "export GOOGLE_APPLICATION_CREDENTIALS=%s\n",
			   deferred_quote_word(t->pool, key));
	else if (deferred && deferred->variable)
		buf_printf(&t->exports, "export DIFFSYNC_GOOGLE_CREDENTIALS=\"$%s\"\n",
			   deferred->variable);
	else
		add_comment(t, t->out, "json_keyfile",
			    "not copied; put the key in DIFFSYNC_GOOGLE_CREDENTIALS");
	json_t *parsed = is_inline ? json_parse(key, strlen(key), &ignored) : NULL;
	json_array_append_new(t->retained, parsed);
	return json_get_text(parsed, "project_id");
}

/* A table's name is a strftime format. */
static const char *pop_table_name(struct translation *t, const char *name)
{
	const char *table = pop_text(t, t->out, name);

	if (!table || !strchr(table, '%'))
		return table;
	const char *head = pool_copy_text(t->pool, table, strcspn(table, "%"));
	const char *format = table + strlen(head);
	if (deferred_is_format_portable(format))
		return pool_printf(t->pool, "%s%s", head,
				   deferred_add_placeholder(
					   t->pool, (struct deferred_value){.format = format}));
	add_error(t, t->out, name, "date(1) cannot write this format");
	return table;
}

static const char *qualify_table_name(struct translation *t, const char *project,
				      const char *dataset, const char *table)
{
	return pool_printf(t->pool, "%s%s%s.%s", project ? project : "", project ? "." : "",
			   dataset, table);
}

static void add_backup(struct translation *t, const char *project, const char *dataset,
		       const char *table)
{
	const char *old_dataset = pop_text(t, t->out, "dataset_old");
	const char *alias = pop_table_name(t, "table_name_old"),
		   *old = pop_table_name(t, "table_old");

	old = old ? old : alias;
	if (!old && !old_dataset)
		add_error(t, t->out, "table_old", "replace_backup needs this or out.dataset_old");
	add_option(t, &t->load, "backup",
		   qualify_table_name(t, project, old_dataset ? old_dataset : dataset,
				      old ? old : table));
}

static void add_target(struct translation *t, const char *project)
{
	const char *into = t->options->into;
	const char *dataset = pop_text(t, t->out, "dataset"), *table = pop_table_name(t, "table");
	int mode = pop_choice(t, t->out, "mode",
			      "append append_direct replace replace_backup delete_in_advance");

	t->replaces = mode >= REPLACE;
	if (!dataset || !table) {
		add_error(t, t->out, dataset ? "table" : "dataset", "the option is missing");
		return;
	}
	const char *name = into, *dot = into ? strchr(into, '.') : NULL;
	if (!dot)
		name = qualify_table_name(t, project, dataset, into ? into : table);
	else if (dot == strrchr(into, '.') && !strchr(into, ':') && project)
		name = pool_printf(t->pool, "%s.%s", project, into);
	buf_printf(&t->load, " %s", deferred_quote_word(t->pool, name));
	if (into) {
		add_comment(t, t->out, "table",
			    "no longer written; bq-merge takes the rows from staging");
		add_option(t, &t->merge, "order-by", join_names(t, &t->options->order_by));
		return;
	}
	add_option(t, &t->load, "mode", t->replaces ? "replace" : "append");
	if (t->replaces)
		add_flag(&t->load, "allow-empty");
	else if (strchr(table, '$'))
		add_error(t, t->out, "table",
			  "only replace can write to a single partition; remove the '$' part");
	if (mode == APPEND_DIRECT || mode == DELETE_IN_ADVANCE)
		add_comment(t, t->out, "mode", "the table now changes in one step");
	if (mode == REPLACE_BACKUP)
		add_backup(t, project, dataset, table);
	/* For Embulk a partition decorator implies that the table is partitioned by day. */
	if (strchr(table, '$') && !json_get_member(t->out.members, "time_partitioning") &&
	    !json_get_member(t->out.members, "range_partitioning"))
		add_option(t, &t->load, "partition-by", "_PARTITIONTIME:day");
}

static void add_time_partitioning(struct translation *t)
{
	static const char *const units[] = {"day", "hour", "month", "year"};
	struct section s = pop_section(t, t->out, "time_partitioning");

	if (!json_object_size(s.members))
		return;
	int unit = pop_choice(t, s, "type", "DAY HOUR MONTH YEAR");
	const char *field = pop_text(t, s, "field"), *expiry = pop_text(t, s, "expiration_ms");
	add_option(t, &t->load, "partition-by",
		   pool_printf(t->pool, "%s:%s", field ? field : "_PARTITIONTIME",
			       units[unit < 0 ? 0 : unit]));
	add_option(t, &t->load, "partition-expiry",
		   expiry ? pool_printf(t->pool, "%sms", expiry) : NULL);
	if (pop_flag(t, s, "require_partition_filter"))
		add_flag(&t->load, "require-partition-filter");
	check_remaining_options(t, s, NULL);
	if (json_object_size(json_get_member(t->out.members, "range_partitioning")))
		add_error(t, t->out, "range_partitioning",
			  "the option conflicts with out.time_partitioning");
}

static void add_range_partitioning(struct translation *t)
{
	struct section s = pop_section(t, t->out, "range_partitioning");

	if (!json_object_size(s.members))
		return;
	struct section range = pop_section(t, s, "range");
	const char *field = pop_text(t, s, "field"), *start = pop_text(t, range, "start");
	const char *end = pop_text(t, range, "end"), *interval = pop_text(t, range, "interval");
	if (field && start && end && interval)
		add_option(t, &t->load, "partition-by",
			   pool_printf(t->pool, "%s:%s:%s:%s", field, start, end, interval));
	else
		add_error(t, s, "",
			  "the section needs field, range.start, range.end and range.interval");
	check_remaining_options(t, range, NULL);
	check_remaining_options(t, s, NULL);
}

static void add_clustering(struct translation *t)
{
	struct section s = pop_section(t, t->out, "clustering");
	json_t *fields = pop_list(t, s, "fields"), *field;
	struct list names = {0};
	size_t i;

	json_array_foreach(fields, i, field)
		if (json_is_string(field))
			list_append(&names, json_string_value(field));
	if (names.count < json_array_size(fields))
		add_error(t, s, "fields", "the value must be a list of names");
	add_option(t, &t->load, "cluster-by", join_names(t, &names));
	list_release(&names);
	check_remaining_options(t, s, NULL);
}

static void add_job_options(struct translation *t)
{
	const char *location = pop_text(t, t->out, "location");
	const char *bucket = pop_text(t, t->out, "gcs_bucket");
	const char *expiry = pop_text(t, t->out, "temporary_table_expiration");

	if (pop_flag(t, t->out, "auto_create_dataset")) {
		add_flag(&t->load, "create-dataset");
		location = location ? location : "US";
	}
	add_option(t, &t->load, "location", location);
	add_option(t, &t->load, "via",
		   bucket ? pool_printf(t->pool, "gs://%s/diffsync", bucket) : NULL);
	add_option(t, &t->load, "staging-expiry",
		   expiry ? pool_printf(t->pool, "%ss", expiry) : NULL);
	if (pop_flag(t, t->out, "skip_load"))
		add_flag(&t->load, "dry-run");
}

void translate_output(struct translation *t)
{
	pop_choice(t, t->out, "type", "bigquery");
	const char *keys_project = translate_key(t), *project = pop_text(t, t->out, "project");
	const char *destination = pop_text(t, t->out, "destination_project");

	project = project ? project : keys_project;
	add_target(t, destination ? destination : project);
	if (destination && !project)
		add_error(t, t->out, "project",
			  "with destination_project, name the project that pays");
	add_option(t, &t->load, "billing-project", destination ? project : NULL);
	add_job_options(t);
	add_time_partitioning(t);
	add_range_partitioning(t);
	add_clustering(t);
	add_option(t, &t->load, "schema", pop_text(t, t->out, "schema_file"));
	add_option(t, &t->load, "description", pop_text(t, t->out, "description"));
	add_option(t, &t->load, "timezone", t->options->timezone);
	add_flag(&t->load, "allow-lossy");
}

void translate_other_output(struct translation *t)
{
	check_remaining_options(t, t->out, other_out_options);
}
