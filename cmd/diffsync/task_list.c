#include "task_list.h"

#include "base/calendar.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/shell_hint.h"
#include "compose.h"
#include "console.h"
#include "strategy.h"
#include "table_sync.h"

#include <limits.h>

int parse_reconcile_interval(const char *text, int64_t *interval, struct error *err)
{
	*interval = RECONCILE_NEVER;
	if (strcmp(text, "never") == 0 || parse_duration(text, interval))
		return 0;
	return error_set(
		err, ERR_USAGE,
		"--reconcile-every takes never, 0, or a duration such as 12h or 1d, not '%s'",
		text);
}

/* Takes over `target`. */
static struct table_task *add_task(struct task_list *list, const struct sync_status *status,
				   char *target)
{
	struct table_task *task = &list->tasks[list->count++];

	task->target = target;
	sync_status_get_table(status, target, &task->status);
	return task;
}

static int parse_own_options(struct table_task *task, const struct sync_settings *settings,
			     struct error *err)
{
	const char *interval = option_set_get_value(&task->options, "reconcile-every");
	const char *max_rows = option_set_get_value(&task->options, "max-rows");
	int64_t row_count = settings->max_rows;

	if (max_rows && (!parse_int64(max_rows, strlen(max_rows), &row_count) || row_count < 1 ||
			 row_count > INT_MAX))
		return error_set(err, ERR_USAGE, "--max-rows takes a number from 1, not '%s'",
				 max_rows);
	task->max_rows = (int)row_count;
	task->reconcile_interval = settings->reconcile_interval;
	return interval ? parse_reconcile_interval(interval, &task->reconcile_interval, err) : 0;
}

/* The command line comes last, so that a remedy can override the config. */
static int collect_options(struct table_task *task, const struct option_sources *sources,
			   struct error *err)
{
	table_rules_apply(sources->config, sources->registry, task->source, &task->options);
	if (registry_parse_text(sources->registry, task->source->options ?: "", &task->options,
				err) < 0)
		return -1;
	for (size_t i = 0; i < sources->command_line->count; i++)
		option_set_add(&task->options, sources->command_line->items[i].name,
			       sources->command_line->items[i].value);
	return parse_own_options(task, sources->registry->settings, err);
}

static void set_digest(char digest[DIGEST_LENGTH + 1], const struct buf *text)
{
	char hex[SHA256_HEX_BUFFER_SIZE];

	snprintf(digest, DIGEST_LENGTH + 1, "%.*s", DIGEST_LENGTH,
		 compute_sha256_hex(hex, text->data, text->length));
}

static void compute_digests(struct table_task *task, const struct option_registry *registry)
{
	struct buf text = {0};

	buf_printf(&text, "%s\n%s\n%s\n%s\n%s\n", registry->settings->destination,
		   task->source->server, task->source->table,
		   registry->settings->glue_database ?: "", task->status.key ?: "");
	for (size_t i = 0; i < task->options.count; i++)
		buf_printf(&text, "%s=%s\n", task->options.items[i].name,
			   task->options.items[i].value ?: "");
	if (task->source->columns)
		buf_add_json(&text, task->source->columns);
	/* Only a digest of the key of --mask is ever stored, and among other text. */
	buf_add_text(&text, option_set_find(&task->options, "mask")
				    ? getenv("DIFFSYNC_MASK_KEY") ?: ""
				    : "");
	set_digest(task->shape, &text);
	/* SQL may read the clock, or another table. */
	if (task->source->version && !option_set_find(&task->options, "where") &&
	    !option_set_find(&task->options, "select")) {
		buf_add_text(&text, task->source->version);
		set_digest(task->version, &text);
	}
	buf_release(&text);
}

/* Without a position, whose fingerprint would tell, a run that forgot --where would upload the rows
 * that it hides. */
static int check_filter(struct table_task *task, enum sync_action action, struct error *err)
{
	const char *where = option_set_get_value(&task->options, "where");
	char digest[DIGEST_LENGTH + 1] = "";
	struct buf text = {0};

	buf_add_text(&text, where ?: "");
	set_digest(digest, &text);
	buf_release(&text);
	bool is_dropped =
		!where && action == ACTION_SYNC && !strategy_uses_cursor(task->status.strategy);
	if (task->status.filter && strcmp(task->status.filter, digest) != 0 &&
	    (action == ACTION_REPAIR || is_dropped)) {
		error_set(err, ERR_FAILED, "the last sync had another --where");
		err->reason = REASON_NEEDS_RESYNC;
		return error_add_hint(
			err, "give the --config, --tables and --options that the sync has");
	}
	table_status_set_text(&task->status.filter, where ? digest : NULL);
	return 0;
}

/* A table that has a position and no status continues from it, which checks its filter too. */
static int find_position(struct table_task *task, const struct sync_settings *settings,
			 struct error *err)
{
	struct position *position;

	if (task->status.strategy || settings->action == ACTION_RESYNC || !settings->state_prefix ||
	    !task->source->update_cursor || (settings->is_lake && !settings->append))
		return 0;
	char *url = compose_position_url(settings, task->target, STRATEGY_CURSOR);
	int found = read_saved_position(url, &position, err);
	if (position)
		table_status_set_text(&task->status.cursor, position->cursor);
	if (position && !settings->is_lake &&
	    (!task->source->is_large || task->source->is_cursor_indexed))
		task->status.strategy = STRATEGY_CURSOR;
	position_free(position);
	free(url);
	return found < 0 && settings->print ? 0 : found;
}

/* Shards share their targets' owner, so only the status tells two of one name apart. */
static int check_shard(struct table_task *task, const struct sync_settings *settings,
		       struct error *err)
{
	if (!settings->source_id)
		return 0;
	if (task->status.server && !settings->adopt &&
	    strcmp(task->status.server, task->source->server) != 0) {
		error_set(err, ERR_FAILED, "--source-id '%s' belongs to %s", settings->source_id,
			  task->status.server);
		err->reason = REASON_NOT_OWNER;
		return -1;
	}
	table_status_set_text(&task->status.server, task->source->server);
	return 0;
}

static int prepare_task(struct table_task *task, const struct option_sources *sources,
			struct error *err)
{
	const struct sync_settings *settings = sources->registry->settings;
	struct buf change = {0};
	int has_position;

	table_status_set_text(&task->status.table, task->source->table);
	table_status_set_text(&task->status.name, task->source->name);
	table_status_set_text(&task->status.qualified_name, task->source->qualified_name);
	if (task->source->error) {
		error_set(err, ERR_FAILED, "%s", task->source->error);
		return error_add_argument_hint(err, "to sync the other tables alone: --exclude",
					       "%s", task->source->qualified_name);
	}
	/* A rebuilt table starts afresh, but one in a lake that is appended to stays so. */
	if (settings->action == ACTION_RESYNC && !settings->is_lake)
		task->status.strategy = STRATEGY_NONE;
	if (check_shard(task, settings, err) < 0 || collect_options(task, sources, err) < 0 ||
	    check_filter(task, settings->action, err) < 0 ||
	    (has_position = find_position(task, settings, err)) < 0 ||
	    strategy_choose(task, settings, has_position, &change, err) < 0)
		return -1;
	if (change.length && settings->action != ACTION_CHECK)
		console_report_note(task, "%s", buf_get_text(&change));
	buf_release(&change);
	compute_digests(task, sources->registry);
	return 0;
}

static bool is_deselected(const struct option_sources *sources, const struct table_status *table)
{
	const char *name = table->name ?: "", *qualified_name = table->qualified_name ?: "";

	return globs_match_table(&sources->registry->settings->excludes, name, qualified_name) ||
	       table_rules_skip(sources->config, name, qualified_name);
}

static bool is_included(const struct sync_settings *settings, const struct table_status *table)
{
	return !settings->includes.count ||
	       globs_match_table(&settings->includes, table->name ?: "",
				 table->qualified_name ?: "");
}

static void fail_vanished_table(struct table_task *task, const struct sync_settings *settings)
{
	struct error err = {0};

	error_set(&err, ERR_FAILED,
		  "table %s was synced before, and is now dropped or not visible to this user",
		  task->status.qualified_name ?: task->target);
	error_add_argument_hint(
		&err, "restore the table or its grant; or skip it, in the config or with --exclude",
		"%s", task->status.qualified_name ?: "");
	table_sync_fail(task, settings, &err);
}

/* `visible` has the qualified names in the listing. Adds a failed task, or a skipped target. */
static void check_known_table(struct task_list *list, const struct option_sources *sources,
			      const struct sync_status *status, const char *target,
			      const json_t *visible)
{
	const struct sync_settings *settings = sources->registry->settings;
	struct table_status table = {0};

	sync_status_get_table(status, target, &table);
	bool is_visible = json_object_get(visible, table.qualified_name ?: "") != NULL;
	if (is_deselected(sources, &table) && (!is_visible || table.result == RESULT_FAILED))
		list_append(&list->skipped_targets, target);
	else if (!is_visible && table.result != RESULT_SKIPPED && table.last_success &&
		 !settings->table_list && is_included(settings, &table))
		fail_vanished_table(add_task(list, status, xstrdup(target)), settings);
	else if (!is_visible && !table.last_success && !settings->table_list)
		list_append(&list->skipped_targets, target);
	table_status_release(&table);
}

static void check_known_tables(struct task_list *list, const struct option_sources *sources,
			       const struct sync_status *status)
{
	json_t *visible = json_object(), *entry;
	const char *target;

	for (size_t i = 0; i < list->listing.count; i++)
		json_object_set_new(visible, list->listing.tables[i].qualified_name, json_true());
	json_object_foreach(status->tables, target, entry)
		check_known_table(list, sources, status, target, visible);
	json_decref(visible);
}

/* Tables that a status remembers count as names, so that a dropped one can be skipped. */
static void list_known_names(const struct sync_status *status, struct source_listing *known)
{
	const char *target;
	json_t *entry;

	known->tables = xcalloc(json_object_size(status->tables) + 1, sizeof(*known->tables));
	json_object_foreach(status->tables, target, entry)
		known->tables[known->count++] = (struct source_table){
			.name = json_get_text(entry, "name") ?: target,
			.qualified_name = json_get_text(entry, "qualified_name") ?: target};
}

static bool matches_any_table(const struct source_listing *listing, const char *glob)
{
	for (const struct source_table *table = listing->tables;
	     table < listing->tables + listing->count; table++)
		if (glob_matches_table(glob, table->name, table->qualified_name) ||
		    (table->target && glob_matches_table(glob, table->table, table->target)))
			return true;
	return false;
}

/* A misspelt name would silently leave a table out, or let one out. */
static int check_globs(const struct sync_settings *settings, const struct source_listing *names,
		       struct error *err)
{
	for (size_t i = 0; i < settings->includes.count; i++)
		if (!matches_any_table(names, settings->includes.items[i]))
			return error_set(err, ERR_USAGE, "'%s' matches no table",
					 settings->includes.items[i]);
	for (size_t i = 0; i < settings->excludes.count; i++)
		if (glob_is_literal(settings->excludes.items[i]) &&
		    !matches_any_table(names, settings->excludes.items[i]))
			return error_set(err, ERR_USAGE,
					 "--exclude '%s' is no table; for a column, give "
					 "--options '--exclude COLUMN'",
					 settings->excludes.items[i]);
	return 0;
}

static int check_names(const struct task_list *list, const struct option_sources *sources,
		       const struct sync_status *status, struct error *err)
{
	struct source_listing names = {0};

	list_known_names(status, &names);
	names.tables = xreallocarray(names.tables, names.count + list->listing.count + 1,
				     sizeof(*names.tables));
	for (size_t i = 0; i < list->listing.count; i++)
		names.tables[names.count++] = list->listing.tables[i];
	int rc = check_globs(sources->registry->settings, &names, err);
	if (rc == 0)
		rc = table_rules_check_names(sources->config, &names, &list->listing, err);
	source_listing_release(&names);
	return rc;
}

static int read_listing(struct task_list *list, const struct option_sources *sources,
			struct error *err)
{
	struct list skipped = {0}, views = {0};

	table_rules_list_globs(sources->config, &skipped, &views);
	int rc = source_listing_read(&list->listing, sources->registry->settings, &skipped, &views,
				     err);
	list_release(&skipped);
	list_release(&views);
	return rc;
}

int task_list_build(struct task_list *list, const struct option_sources *sources,
		    const struct sync_status *status, struct error *err)
{
	const struct sync_settings *settings = sources->registry->settings;

	if (read_listing(list, sources, err) < 0 || check_names(list, sources, status, err) < 0)
		return -1;
	list->tasks = xcalloc(list->listing.count + json_object_size(status->tables) + 1,
			      sizeof(*list->tasks));
	for (size_t i = 0; i < list->listing.count; i++) {
		const struct source_table *table = &list->listing.tables[i];
		struct error table_error = {0};

		if (!table->is_selected ||
		    table_rules_skip(sources->config, table->name, table->qualified_name))
			continue;
		struct table_task *task =
			add_task(list, status,
				 xasprintf("%s%s", settings->target_prefix ?: "", table->target));
		task->source = table;
		if (prepare_task(task, sources, &table_error) < 0)
			table_sync_fail(task, settings, &table_error);
	}
	check_known_tables(list, sources, status);
	if (list->count || list->skipped_targets.count)
		return 0;
	error_set(err, ERR_USAGE, "there is no table to sync");
	return error_add_hint(err, "check the URL's database, the user's grants and --exclude");
}

void task_list_fail_known(struct task_list *list, const struct option_sources *sources,
			  const struct sync_status *status, const char *message)
{
	const char *target;
	json_t *entry;

	free(list->tasks);
	list->tasks = xcalloc(json_object_size(status->tables) + 1, sizeof(*list->tasks));
	json_object_foreach(status->tables, target, entry) {
		struct table_task *task = add_task(list, status, xstrdup(target));

		task->result = RESULT_FAILED;
		table_status_set_text(&task->status.error, message);
		if (task->status.result == RESULT_SKIPPED ||
		    is_deselected(sources, &task->status) ||
		    !is_included(sources->registry->settings, &task->status)) {
			table_task_release(task);
			list->tasks[--list->count] = (struct table_task){0};
		}
	}
}

void task_list_release(struct task_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		table_task_release(&list->tasks[i]);
	free(list->tasks);
	list_release(&list->skipped_targets);
	source_listing_release(&list->listing);
}
