#include "compose.h"

#include "base/digest.h"
#include "base/memory.h"
#include "base/text.h"

#define DEFAULT_MAX_DELETE "50%"
#define MIN_GUARDED_ROWS "1000"
#define SHARED_OWNER "shards"
#define SOURCE_PARTITION "diffsync_source=_source_id"

struct composer {
	struct pipeline *pipeline;
	enum pipeline_kind kind;
	const struct table_task *task;
	const struct option_registry *registry;
	const struct sync_settings *settings;
	char *position_url; /* NULL without --state */
};

char *compose_position_url(const struct sync_settings *settings, const char *target,
			   enum strategy strategy)
{
	if (strategy == STRATEGY_CURSOR)
		return xasprintf("%s%s", settings->state_prefix, target);
	return xasprintf("%s%s.%s", settings->state_prefix, target, strategy_get_name(strategy));
}

bool compose_can_find_pending_rows(const struct table_task *task)
{
	static const char *const column_options[] = {"exclude", "mask", "rename", "type"};
	const char *cursor = task->status.cursor;

	if (task->status.strategy != STRATEGY_CURSOR ||
	    !json_array_has(task->source->columns, cursor) ||
	    option_set_find(&task->options, "select"))
		return false;
	for (size_t i = 0; i < task->options.count; i++)
		for (size_t j = 0; j < ARRAY_LENGTH(column_options); j++)
			if (strcmp(task->options.items[i].name, column_options[j]) == 0 &&
			    strcasestr(task->options.items[i].value, cursor))
				return false;
	return true;
}

static bool is_replacement(const struct composer *c)
{
	return c->kind == PIPELINE_REPLACE || c->kind == PIPELINE_REBUILD ||
	       c->kind == PIPELINE_RESTART;
}

static bool reads_position(const struct composer *c)
{
	return c->kind == PIPELINE_FIRST_LOAD || c->kind == PIPELINE_CHANGES ||
	       c->kind == PIPELINE_RESTART || c->kind == PIPELINE_VALIDATE_OPTIONS;
}

/* A table may change its strategy, and these options would then be errors. */
static bool is_applicable(const struct composer *c, const char *name, enum stage_role role)
{
	if (strcmp(name, "since") == 0)
		return reads_position(c) && strategy_uses_cursor(c->task->status.strategy);
	if (strcmp(name, "max-delete") == 0 && role == STAGE_LOAD)
		return c->kind == PIPELINE_REPLACE;
	if (strcmp(name, "backup") == 0 || strcmp(name, "allow-filtered") == 0 ||
	    strcmp(name, "allow-empty") == 0)
		return is_replacement(c);
	return true;
}

static void add_user_options(const struct composer *c, enum stage_role role)
{
	for (size_t i = 0; i < c->task->options.count; i++) {
		const struct stage_option *option = &c->task->options.items[i];

		if (registry_routes_to(c->registry, option, role) &&
		    is_applicable(c, option->name, role))
			pipeline_add_option(c->pipeline, option->name, option->value);
	}
}

static void add_flag(const struct composer *c, const char *name, bool is_set)
{
	if (is_set)
		pipeline_add_option(c->pipeline, name, NULL);
}

static void add_state_stage(const struct composer *c, const char *tool)
{
	pipeline_add_stage(c->pipeline, tool);
	pipeline_add_operand(c->pipeline, c->position_url);
}

static void add_position_options(const struct composer *c)
{
	char max_rows[sizeof("-2147483648")];

	if (strategy_uses_cursor(c->task->status.strategy))
		pipeline_add_option(c->pipeline, "cursor", c->task->status.cursor);
	pipeline_add_option(c->pipeline, "state", "-");
	add_flag(c, "settled", c->settings->is_lake);
	snprintf(max_rows, sizeof(max_rows), "%d", c->task->max_rows);
	if (c->kind == PIPELINE_FIRST_LOAD)
		pipeline_add_option(c->pipeline, "max-rows", max_rows);
}

static void add_extract_stage(const struct composer *c)
{
	const struct source_table *table = c->task->source;

	if (reads_position(c))
		add_state_stage(c, "state-get");
	pipeline_add_stage(c->pipeline, "db-extract");
	add_flag(c, "dry-run", c->settings->dry_run || c->kind == PIPELINE_VALIDATE_OPTIONS);
	pipeline_add_option(c->pipeline, "table", table->table);
	add_flag(c, "only", table->has_children);
	if (c->task->status.key && !option_set_find(&c->task->options, "key"))
		pipeline_add_option(c->pipeline, "key", c->task->status.key);
	if (c->settings->source_id)
		pipeline_add_option(c->pipeline, "source-id", c->settings->source_id);
	add_user_options(c, STAGE_EXTRACT);
	if (reads_position(c))
		add_position_options(c);
}

static void add_owner_options(const struct composer *c)
{
	char *source = xasprintf("%s %s", c->task->source->server, c->task->source->qualified_name);
	char digest[SHA256_HEX_BUFFER_SIZE];

	compute_sha256_hex(digest, source, strlen(source));
	digest[DIGEST_LENGTH] = '\0';
	pipeline_add_option(c->pipeline, "owner", c->settings->source_id ? SHARED_OWNER : digest);
	add_flag(c, "adopt", c->settings->adopt);
	free(source);
}

static void add_target_stage(const struct composer *c, enum stage_role role)
{
	const char *destination = c->settings->destination, *target = c->task->target;
	char *name = c->settings->is_lake ? xasprintf("%s%s%s/", destination,
						      get_missing_slash(destination), target)
					  : xasprintf("%s.%s", destination, target);

	pipeline_add_stage(c->pipeline, stage_get_tool(c->settings, role));
	pipeline_add_operand(c->pipeline, name);
	if (c->kind != PIPELINE_CHECK)
		add_owner_options(c);
	add_user_options(c, role);
	free(name);
}

static void add_delete_guard(const struct composer *c)
{
	if (option_set_find(&c->task->options, "max-delete"))
		return;
	pipeline_add_option(c->pipeline, "max-delete", DEFAULT_MAX_DELETE);
	pipeline_add_option(c->pipeline, "min-guarded-rows", MIN_GUARDED_ROWS);
}

static void add_diff_stage(const struct composer *c)
{
	add_target_stage(c, STAGE_DIFF);
	if (c->kind != PIPELINE_REPAIR && compose_can_find_pending_rows(c->task))
		pipeline_add_option(c->pipeline, "state", c->position_url);
	if (c->kind == PIPELINE_CHECK) {
		add_flag(c, "check", true);
		return;
	}
	add_delete_guard(c);
	add_flag(c, "withhold-deletes", true);
	/* The sync adds new columns, so one that --repair finds may be excluded from it. */
	add_flag(c, "add-columns",
		 c->kind == PIPELINE_RECONCILE || !strategy_uses_cursor(c->task->status.strategy));
}

static void add_chunk_stages(const struct composer *c)
{
	if (!c->settings->is_lake && c->settings->format == FORMAT_NDJSON)
		pipeline_add_stage(c->pipeline, "to-ndjson");
	pipeline_add_stage(c->pipeline, stage_get_tool(c->settings, STAGE_CHUNK));
	if (c->settings->is_lake && c->settings->source_id)
		pipeline_add_option(c->pipeline, "partition-by", SOURCE_PARTITION);
	add_user_options(c, STAGE_CHUNK);
}

static void add_bigquery_stages(const struct composer *c)
{
	add_target_stage(c, STAGE_LOAD);
	if (!is_replacement(c)) {
		pipeline_add_stage(c->pipeline, "bq-merge");
		add_user_options(c, STAGE_MERGE);
		return;
	}
	pipeline_add_option(c->pipeline, "mode", "replace");
	add_flag(c, "allow-empty", true);
	add_flag(c, c->kind == PIPELINE_REBUILD ? "rebuild" : "allow-retype", true);
	if (c->kind == PIPELINE_REPLACE)
		add_delete_guard(c);
}

static void add_lake_stages(const struct composer *c)
{
	add_target_stage(c, STAGE_LOAD);
	add_flag(c, "allow-empty", is_replacement(c));
	add_flag(c, "allow-non-atomic", is_replacement(c) && c->kind != PIPELINE_REPLACE);
	if (c->kind == PIPELINE_REPLACE)
		add_delete_guard(c);
	if (c->kind == PIPELINE_RESTART) {
		pipeline_add_option(c->pipeline, "mode", "replace");
		add_flag(c, "allow-filtered", true);
	}
	if (!c->settings->glue_database)
		return;
	char *name = xasprintf("%s.%s", c->settings->glue_database, c->task->target);
	pipeline_add_stage(c->pipeline, "glue-register");
	pipeline_add_operand(c->pipeline, name);
	add_user_options(c, STAGE_REGISTER);
	free(name);
}

static void add_stages(const struct composer *c)
{
	add_extract_stage(c);
	if (c->kind == PIPELINE_REPAIR || c->kind == PIPELINE_RECONCILE ||
	    c->kind == PIPELINE_CHECK)
		add_diff_stage(c);
	if (c->kind == PIPELINE_CHECK || c->kind == PIPELINE_VALIDATE_OPTIONS)
		return;
	add_chunk_stages(c);
	if (c->settings->is_lake)
		add_lake_stages(c);
	else
		add_bigquery_stages(c);
	if (reads_position(c))
		add_state_stage(c, "state-put");
}

void compose_pipeline(struct pipeline *pipeline, enum pipeline_kind kind,
		      const struct table_task *task, const struct option_registry *registry)
{
	struct composer composer = {pipeline, kind, task, registry, registry->settings, NULL};

	if (composer.settings->state_prefix)
		composer.position_url = compose_position_url(composer.settings, task->target,
							     task->status.strategy);
	add_stages(&composer);
	free(composer.position_url);
}
