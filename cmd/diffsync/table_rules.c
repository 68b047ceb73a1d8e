#include "table_rules.h"

#include "base/memory.h"
#include "base/text.h"

/* How an option's values name the source's columns. */
enum column_use { USES_NO_COLUMN, USES_COLUMN, USES_COLUMN_AS_KEY };

static enum column_use get_column_use(const char *name)
{
	static const char *const keyed_names[] = {"mask", "type", "rename", "charset",
						  "on-bad-value"};

	for (size_t i = 0; i < ARRAY_LENGTH(keyed_names); i++)
		if (strcmp(name, keyed_names[i]) == 0)
			return USES_COLUMN_AS_KEY;
	return strcmp(name, "exclude") == 0 || strcmp(name, "ignore") == 0 ? USES_COLUMN
									   : USES_NO_COLUMN;
}

static size_t count_entries(const struct config *config)
{
	const struct config_node *tables = config_find_child(&config->root, "tables");

	return 1 + (tables ? tables->child_count : 0);
}

/* Entry 0 is `defaults`, and NULL if there is none. Sets its glob. */
static const struct config_node *get_entry(const struct config *config, size_t index,
					   const char **glob)
{
	if (index == 0) {
		*glob = "*";
		return config_find_child(&config->root, "defaults");
	}
	const struct config_node *entry =
		&config_find_child(&config->root, "tables")->children[index - 1];
	*glob = entry->key;
	return entry;
}

static int reject_key(const struct option_registry *registry, const char *key, struct error *err)
{
	struct list names = {0};

	list_append(&names, SKIP_KEY);
	list_append(&names, "strategy");
	registry_list_names(registry, &names);
	error_set(err, ERR_USAGE, "unknown key '%s'; the nearest valid key is '%s'", key,
		  find_nearest_name(&names, key));
	list_release(&names);
	return -1;
}

static int validate_strategy(const struct config_node *setting, struct error *err)
{
	if (strategy_parse(setting->text) || text_is_equal(setting->text, "merge") ||
	    text_is_equal(setting->text, "rewrite"))
		return 0;
	return error_set(err, ERR_USAGE,
			 "'strategy' takes replace, diff, cursor or xmin; or, for "
			 "bq-merge, merge or rewrite");
}

static int validate_setting(const struct option_registry *registry,
			    const struct config_node *setting, struct error *err)
{
	enum option_arity arity = registry_get_arity(registry, setting->key);

	if (strcmp(setting->key, "strategy") == 0)
		return validate_strategy(setting, err);
	if (strcmp(setting->key, SKIP_KEY) == 0 || arity == OPTION_FLAG)
		return config_parse_flag(setting, &(bool){0}, err);
	if (arity == OPTION_UNKNOWN)
		return reject_key(registry, setting->key, err);
	if (setting->kind == CONFIG_NULL || (setting->text && !*setting->text))
		return error_set(err, ERR_USAGE, "'%s' needs a value", setting->key);
	if (setting->kind == CONFIG_MAPPING && get_column_use(setting->key) != USES_COLUMN_AS_KEY &&
	    strcmp(setting->key, "label") != 0)
		return error_set(err, ERR_USAGE, "'%s' takes a value or a list, not a mapping",
				 setting->key);
	for (size_t i = 0; i < setting->child_count; i++)
		if (setting->children[i].kind != CONFIG_SCALAR)
			return error_set(err, ERR_USAGE, "each item of '%s' must be a value",
					 setting->key);
	return 0;
}

static int check_mapping(const struct config *config, const struct config_node *node,
			 struct error *err)
{
	if (!node || node->kind == CONFIG_NULL || node->kind == CONFIG_MAPPING)
		return 0;
	error_set(err, ERR_USAGE, "'%s' takes a mapping of keys and values", node->key);
	return config_locate_error(config, node, err);
}

int table_rules_validate(const struct config *config, struct option_registry *registry,
			 struct error *err)
{
	if (check_mapping(config, config_find_child(&config->root, "tables"), err) < 0)
		return -1;
	for (size_t i = 0; i < count_entries(config); i++) {
		const char *glob;
		const struct config_node *entry = get_entry(config, i, &glob);

		if (check_mapping(config, entry, err) < 0)
			return -1;
		for (size_t j = 0; entry && j < entry->child_count; j++) {
			if (registry_load(registry, err) < 0)
				return -1;
			if (validate_setting(registry, &entry->children[j], err) < 0)
				return config_locate_error(config, &entry->children[j], err);
		}
	}
	return 0;
}

/* Leaves `is_skipped` alone if the entry does not say. */
static void read_skip(const struct config_node *entry, bool *is_skipped)
{
	const struct config_node *skip = config_find_child(entry, SKIP_KEY);
	struct error validated;

	if (skip && config_parse_flag(skip, is_skipped, &validated) < 0)
		*is_skipped = true;
}

void table_rules_list_globs(const struct config *config, struct list *skipped, struct list *views)
{
	for (size_t i = 0; i < count_entries(config); i++) {
		const char *glob;
		const struct config_node *entry = get_entry(config, i, &glob);
		bool is_skipped = false;

		read_skip(entry, &is_skipped);
		if (is_skipped)
			list_append(skipped, glob);
		else if (config_find_child(entry, SKIP_KEY))
			list_release(skipped); /* it may bring back a table of any earlier glob */
		if (!is_skipped && glob_is_literal(glob))
			list_append(views, glob);
	}
}

bool table_rules_skip(const struct config *config, const char *name, const char *qualified_name)
{
	bool is_skipped = false;

	for (size_t i = 0; i < count_entries(config); i++) {
		const char *glob;
		const struct config_node *entry = get_entry(config, i, &glob);

		if (glob_matches_table(glob, name, qualified_name))
			read_skip(entry, &is_skipped);
	}
	return is_skipped;
}

/* A value for each use of the option: "NAME=VALUE" for the items of a mapping. */
static void list_values(const struct config_node *setting, struct list *values)
{
	if (setting->text && get_column_use(setting->key) == USES_COLUMN)
		list_append_names(values, setting->text);
	else if (setting->text)
		list_append(values, setting->text);
	for (size_t i = 0; i < setting->child_count; i++) {
		const struct config_node *item = &setting->children[i];
		char *value =
			item->key ? xasprintf("%s=%s", item->key, item->text) : xstrdup(item->text);

		list_append(values, value);
		free(value);
	}
}

/* The column that a value names, to free; or NULL. */
static char *copy_column_name(const char *option, const char *value)
{
	enum column_use use = get_column_use(option);
	const char *separator = strrchr(value, '=');

	if (use == USES_COLUMN)
		return xstrdup(value);
	return use == USES_COLUMN_AS_KEY && separator ? xstrndup(value, (size_t)(separator - value))
						      : NULL;
}

/* As an option of comma-separated names takes it. */
static void add_listed_name(struct buf *text, const char *name)
{
	buf_add_text(text, text->length ? "," : "");
	if (strpbrk(name, ",\" "))
		buf_add_quoted(text, name, '"');
	else
		buf_add_text(text, name);
}

static void add_value(const struct source_table *table, bool is_under_glob, const char *option,
		      const char *value, struct option_set *options)
{
	char *name = copy_column_name(option, value);
	const char *column = name ? source_table_find_column(table, name) : NULL;
	struct buf text = {0};

	if (get_column_use(option) == USES_COLUMN)
		add_listed_name(&text, column ?: value);
	else
		buf_printf(&text, "%s%s", column ?: "", value + (column ? strlen(name) : 0));
	if (!name || column || !is_under_glob)
		option_set_add(options, option, buf_get_text(&text));
	buf_release(&text);
	free(name);
}

static void apply_values(const struct config_node *setting, const struct source_table *table,
			 bool is_under_glob, struct option_set *options)
{
	struct list values = {0};
	struct buf joined = {0};

	list_values(setting, &values);
	if (strcmp(setting->key, "partition-by") == 0)
		option_set_remove(options, setting->key);
	for (size_t i = 0; i < values.count; i++) {
		if (option_is_cumulative(setting->key) || setting->text)
			add_value(table, is_under_glob, setting->key, values.items[i], options);
		else
			add_listed_name(&joined, values.items[i]);
	}
	if (joined.length)
		option_set_add(options, setting->key, buf_get_text(&joined));
	buf_release(&joined);
	list_release(&values);
}

static void apply_setting(const struct option_registry *registry, const struct config_node *setting,
			  const struct source_table *table, bool is_under_glob,
			  struct option_set *options)
{
	struct error validated;
	bool is_set = false;

	if (strcmp(setting->key, SKIP_KEY) == 0)
		return;
	if (strcmp(setting->key, "strategy") == 0 && strategy_parse(setting->text))
		option_set_add(options, STRATEGY_OPTION, setting->text);
	else if (registry_get_arity(registry, setting->key) != OPTION_FLAG)
		apply_values(setting, table, is_under_glob, options);
	else if (config_parse_flag(setting, &is_set, &validated) == 0 && is_set)
		option_set_add(options, setting->key, NULL);
	else
		option_set_remove(options, setting->key);
}

void table_rules_apply(const struct config *config, const struct option_registry *registry,
		       const struct source_table *table, struct option_set *options)
{
	for (size_t i = 0; i < count_entries(config); i++) {
		const char *glob;
		const struct config_node *entry = get_entry(config, i, &glob);

		if (!entry || !glob_matches_table(glob, table->name, table->qualified_name))
			continue;
		for (size_t j = 0; j < entry->child_count; j++)
			apply_setting(registry, &entry->children[j], table, !glob_is_literal(glob),
				      options);
	}
}

/* With a NULL `column`, whether any table matches. A table that cannot be read may have any. */
static bool has_match(const struct source_listing *listing, const char *glob, const char *column)
{
	for (size_t i = 0; i < listing->count; i++) {
		const struct source_table *table = &listing->tables[i];

		if (glob_matches_table(glob, table->name, table->qualified_name) &&
		    (!column || source_table_find_column(table, column) ||
		     (glob_is_literal(glob) && !json_array_size(table->columns))))
			return true;
	}
	return false;
}

static int reject_name(const struct source_listing *listing, const char *glob, const char *column,
		       struct error *err)
{
	struct list names = {0};

	for (size_t i = 0; i < listing->count; i++) {
		const struct source_table *table = &listing->tables[i];

		if (!column)
			list_append(&names, table->name);
		else if (glob_matches_table(glob, table->name, table->qualified_name))
			for (size_t j = 0; j < json_array_size(table->columns); j++)
				list_append(&names,
					    json_string_value(json_array_get(table->columns, j))
						    ?: "");
	}
	if (column)
		error_set(err, ERR_USAGE, "no table that matches '%s' has a column '%s'", glob,
			  column);
	else
		error_set(err, ERR_USAGE, "there is no table or view '%s'", glob);
	if (names.count)
		error_add_hint(err, "the nearest name is '%s'",
			       find_nearest_name(&names, column ?: glob));
	list_release(&names);
	return -1;
}

static int check_column_names(const struct source_listing *listing, const char *glob,
			      const struct config_node *setting, struct error *err)
{
	struct list values = {0};
	int rc = 0;

	list_values(setting, &values);
	for (size_t i = 0; rc == 0 && i < values.count; i++) {
		char *column = copy_column_name(setting->key, values.items[i]);
		/* These may also name a column that --rename or --select has made. */
		bool is_source_name =
			strcmp(setting->key, "exclude") == 0 || !glob_is_literal(glob);

		if (column && is_source_name && !has_match(listing, glob, column))
			rc = reject_name(listing, glob, column, err);
		free(column);
	}
	list_release(&values);
	return rc;
}

int table_rules_check_names(const struct config *config, const struct source_listing *known,
			    const struct source_listing *listing, struct error *err)
{
	for (size_t i = 0; i < count_entries(config); i++) {
		const char *glob;
		const struct config_node *entry = get_entry(config, i, &glob);

		if (!entry)
			continue;
		if (glob_is_literal(glob) && !has_match(known, glob, NULL)) {
			reject_name(listing, glob, NULL, err);
			return config_locate_error(config, entry, err);
		}
		for (size_t j = 0; has_match(listing, glob, NULL) && j < entry->child_count; j++)
			if (check_column_names(listing, glob, &entry->children[j], err) < 0)
				return config_locate_error(config, &entry->children[j], err);
	}
	return 0;
}
