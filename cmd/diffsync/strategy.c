#include "strategy.h"

#include "base/memory.h"
#include "base/text.h"
#include "table_rules.h"

struct strategy_choice {
	enum strategy strategy;
	const char *cursor;
};

static bool has_option(const struct table_task *task, const char *name)
{
	return option_set_find(&task->options, name) != NULL;
}

static bool removes_column(const struct stage_option *option, const char *column)
{
	struct list names = {0};
	char *null_mask = xasprintf("%s=null", column);
	bool is_masked = strcmp(option->name, "mask") == 0 && strcmp(option->value, null_mask) == 0;

	if (strcmp(option->name, "exclude") == 0)
		list_append_names(&names, option->value);
	bool is_excluded = list_has(&names, column);
	list_release(&names);
	free(null_mask);
	return is_masked || is_excluded;
}

/* A unique column, such as an e-mail address, is no key once the options remove its values. */
static const char *get_key(const struct table_task *task)
{
	const char *key = task->source->key;
	struct list columns = {0};

	list_append_names(&columns, key ?: "");
	for (size_t i = 0; key && i < columns.count; i++)
		for (size_t j = 0; j < task->options.count; j++)
			if (removes_column(&task->options.items[j], columns.items[i]))
				key = NULL;
	list_release(&columns);
	return option_set_get_value(&task->options, "key") ?: key;
}

/* A saved position belongs to its cursor, which may be the update column without the fallback on
 * the creation time. */
static const char *get_update_cursor(const struct table_task *task)
{
	const char *saved = task->status.cursor, *discovered = task->source->update_cursor;

	return saved && discovered && strstr(discovered, saved) &&
			       source_table_find_column(task->source, saved)
		       ? saved
		       : discovered;
}

static struct strategy_choice choose_by_cursor(const char *cursor)
{
	return (struct strategy_choice){
		strcmp(cursor, "xmin") == 0 ? STRATEGY_XMIN : STRATEGY_CURSOR, cursor};
}

/* A comparison or a replace would undo what these options ask for. */
static bool requires_cursor(const struct table_task *task)
{
	return task->reconcile_interval == RECONCILE_NEVER || has_option(task, "since");
}

static struct strategy_choice choose_by_size(const struct table_task *task)
{
	const struct source_table *table = task->source;
	const char *cursor = get_update_cursor(task);

	if (!get_key(task))
		return (struct strategy_choice){STRATEGY_REPLACE, NULL};
	if (cursor && (table->is_large ? table->is_cursor_indexed : requires_cursor(task)))
		return choose_by_cursor(cursor);
	if (table->is_large && table->has_xmin)
		return choose_by_cursor("xmin");
	/* A merge keeps the columns that the user has added, and sends only the changes. */
	if (table->is_large || cursor)
		return (struct strategy_choice){STRATEGY_DIFF, NULL};
	return (struct strategy_choice){STRATEGY_REPLACE, NULL};
}

static bool is_saved_cursor_usable(const struct table_task *task)
{
	const char *cursor = task->status.cursor;

	if (task->status.strategy == STRATEGY_XMIN)
		return task->source->has_xmin;
	return cursor && (text_is_equal(cursor, task->source->update_cursor) ||
			  source_table_find_column(task->source, cursor));
}

static struct strategy_choice choose_for_bigquery(const struct table_task *task)
{
	struct strategy_choice saved = {task->status.strategy, task->status.cursor};
	struct strategy_choice fresh = choose_by_size(task);

	/* A comparison finds all that a cursor does. */
	if (saved.strategy == STRATEGY_CURSOR && task->status.last_success &&
	    !task->source->is_large && fresh.strategy == STRATEGY_DIFF)
		return fresh;
	if (strategy_uses_cursor(saved.strategy))
		return is_saved_cursor_usable(task) ? saved
						    : (struct strategy_choice){STRATEGY_DIFF, NULL};
	/* A saved cursor beside `diff` is one that missed writes. */
	if (saved.strategy == STRATEGY_DIFF && (fresh.strategy == STRATEGY_REPLACE || saved.cursor))
		return saved;
	return fresh;
}

static struct strategy_choice choose_for_lake(const struct table_task *task,
					      const struct sync_settings *settings,
					      bool has_position)
{
	const struct source_table *table = task->source;

	if (settings->append && task->status.strategy == STRATEGY_CURSOR && task->status.cursor)
		return choose_by_cursor(task->status.cursor);
	if (settings->append && table->update_cursor && get_key(task) &&
	    (has_position || !table->is_large || table->is_cursor_indexed))
		return choose_by_cursor(get_update_cursor(task));
	return (struct strategy_choice){STRATEGY_REPLACE, NULL};
}

/* STRATEGY_NONE unless the config, the table list or --cursor decides. */
static struct strategy_choice get_requested(const struct table_task *task,
					    const struct sync_settings *settings)
{
	const char *cursor = option_set_get_value(&task->options, "cursor");
	enum strategy strategy =
		strategy_parse(option_set_get_value(&task->options, STRATEGY_OPTION));

	if (!strategy && settings->table_list)
		strategy = task->source->strategy;
	/* For all tables, --cursor leaves alone those that could not use one. */
	if (cursor &&
	    (strategy ? strategy_uses_cursor(strategy)
		      : get_key(task) && (task->source->update_cursor || task->source->is_large ||
					  source_table_find_column(task->source, cursor))))
		return choose_by_cursor(cursor);
	if (strategy == STRATEGY_XMIN)
		return choose_by_cursor("xmin");
	return (struct strategy_choice){
		strategy, strategy == STRATEGY_CURSOR ? task->source->update_cursor : NULL};
}

static int check_choice(const struct table_task *task, const struct sync_settings *settings,
			struct strategy_choice choice, struct error *err)
{
	const struct table_status *saved = &task->status;
	bool was_merged = saved->strategy > STRATEGY_REPLACE && saved->key && !settings->is_lake;

	if (choice.strategy == STRATEGY_CURSOR && !choice.cursor)
		return error_set(err, ERR_USAGE,
				 "strategy cursor needs a column: give --cursor COL");
	if (was_merged && !task->is_strategy_fixed && !text_is_equal(saved->key, get_key(task))) {
		error_set(err, ERR_FAILED, "the key has changed from (%s) to (%s)",
			  saved->key ?: "", get_key(task) ?: "");
		err->reason = REASON_NEEDS_RESYNC;
		return -1;
	}
	if (!strategy_uses_cursor(choice.strategy) || settings->is_lake ||
	    !has_option(task, "where") || has_option(task, "target-where") ||
	    task->reconcile_interval == RECONCILE_NEVER)
		return 0;
	/* Now, rather than when the first reconciliation is due. */
	return error_set(
		err, ERR_USAGE,
		"with --where, give --target-where (the rows in BigQuery that it covers) or "
		"--reconcile-every never");
}

int strategy_choose(struct table_task *task, const struct sync_settings *settings,
		    bool has_position, struct buf *change, struct error *err)
{
	struct table_status *status = &task->status;
	struct strategy_choice choice = get_requested(task, settings);

	task->is_strategy_fixed = choice.strategy != STRATEGY_NONE;
	if (!task->is_strategy_fixed)
		choice = settings->is_lake ? choose_for_lake(task, settings, has_position)
					   : choose_for_bigquery(task);
	if (settings->is_lake && (!settings->append || choice.strategy != STRATEGY_CURSOR))
		choice = (struct strategy_choice){STRATEGY_REPLACE, NULL};
	if (choice.strategy == STRATEGY_REPLACE && has_option(task, "soft-delete"))
		choice.strategy = STRATEGY_DIFF;
	if (check_choice(task, settings, choice, err) < 0)
		return -1;
	if (status->strategy && status->strategy != choice.strategy) {
		buf_printf(change, "the strategy changes from %s to %s",
			   strategy_get_name(status->strategy), strategy_get_name(choice.strategy));
		task->needs_reconciliation = true;
	}
	status->strategy = choice.strategy;
	table_status_set_text(&status->cursor, choice.cursor);
	table_status_set_text(&status->key, get_key(task));
	return 0;
}

bool strategy_abandon_cursor(struct table_task *task)
{
	if (task->is_strategy_fixed || task->status.strategy != STRATEGY_CURSOR)
		return false;
	task->status.strategy = task->source->has_xmin ? STRATEGY_XMIN : STRATEGY_DIFF;
	if (task->source->has_xmin)
		table_status_set_text(&task->status.cursor, "xmin");
	return true;
}
