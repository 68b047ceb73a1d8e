#include "extract/column_mapping.h"

#include "base/memory.h"
#include "base/shell_hint.h"
#include "cli/cli.h"
#include "protocol/column_name.h"
#include "protocol/redaction.h"

/* By the source's name; failing that the stream's; failing that in any case, if only one fits. */
int column_mapping_find(const struct column_mapping *m, const char *name)
{
	int case_insensitive_index = -1, match_count = 0;

	for (size_t i = 0; i < m->schema->count; i++)
		if (strcmp(column_mapping_get_source(m, i)->name, name) == 0)
			return (int)i;
	if (schema_find(m->schema, name) >= 0)
		return schema_find(m->schema, name);
	for (size_t i = 0; i < m->schema->count; i++) {
		if (column_names_are_equal(column_mapping_get_source(m, i)->name, name)) {
			case_insensitive_index = (int)i;
			match_count++;
		}
	}
	return match_count == 1 ? case_insensitive_index : -1;
}

static int reject_name(const struct column_mapping *m, const char *option, const char *name,
		       struct error *err)
{
	struct buf names = {0};
	for (size_t i = 0; i < m->schema->count; i++)
		buf_printf(&names, "%s%s", i ? ", " : "", column_mapping_get_source(m, i)->name);
	error_set(err, ERR_USAGE, "--%s names '%s', which is not among the columns read from %s",
		  option, name, m->source_name);
	error_add_hint(err, "they are: %s", buf_get_text(&names));
	buf_release(&names);
	return -1;
}

static int require_column(const struct column_mapping *m, const char *option, const char *name,
			  struct error *err)
{
	int index = column_mapping_find(m, name);

	return index >= 0 ? index : reject_name(m, option, name, err);
}

typedef int column_setter(struct column_mapping *m, size_t index, const char *value,
			  struct error *err);

/* Applies each COL=VALUE of a repeatable option. */
static int apply_pairs(struct column_mapping *m, const char *option, const struct list *pairs,
		       column_setter *set, struct error *err)
{
	for (size_t i = 0; i < pairs->count; i++) {
		char *name = NULL;
		const char *value = cli_split_pair(option, pairs->items[i], &name, err);
		int index = value ? require_column(m, option, name, err) : -1;

		free(name);
		if (index < 0 || set(m, (size_t)index, value, err) < 0)
			return -1;
	}
	return 0;
}

static int set_name(struct column_mapping *m, size_t index, const char *name, struct error *err)
{
	char **stored = &m->schema->columns[index].name;

	free(*stored);
	*stored = column_name_map(name);
	if (strcmp(*stored, name) == 0)
		return 0;
	error_set(err, ERR_USAGE, "--rename: BigQuery cannot hold a column named '%s'", name);
	return error_add_hint(err, "'%s' is a valid name", *stored);
}

static int set_type(struct column_mapping *m, size_t index, const char *name, struct error *err)
{
	struct column *column = &m->schema->columns[index];
	enum type_kind from = column_mapping_get_source(m, index)->type.kind;

	if (!type_parse(name, &column->type)) {
		error_set(err, ERR_USAGE, "--type: there is no type '%s'", name);
		return error_add_hint(err, "the types are " TYPE_NAMES);
	}
	enum type_kind to = column->type.kind;
	bool crosses_zones =
		(to == TYPE_TIMESTAMP && (from == TYPE_DATE || from == TYPE_DATETIME)) ||
		(from == TYPE_TIMESTAMP && (to == TYPE_DATE || to == TYPE_DATETIME));
	if (!crosses_zones || m->has_zone)
		return 0;
	error_set(err, ERR_USAGE, "column '%s' can become a %s only in some time zone",
		  column->name, name);
	return error_add_hint(err, "say which, as in --timezone UTC or --timezone Asia/Tokyo");
}

static int set_charset(struct column_mapping *m, size_t index, const char *charset,
		       struct error *err)
{
	struct db_column *column = column_mapping_get_source(m, index);

	if (!m->converts_charsets ||
	    (column->type.kind != TYPE_STRING && column->type.kind != TYPE_JSON))
		return error_set(err, ERR_USAGE,
				 "--charset is for MySQL's text columns, and '%s' is not one",
				 column->name);
	free(column->charset);
	column->charset = xstrdup(charset);
	return 0;
}

static int set_policy(struct column_mapping *m, size_t index, const char *name, struct error *err)
{
	static const char *const names[] = {"stop", "null", "clamp"};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		m->items[index].policy = (enum bad_value_policy)i;
		if (strcmp(name, names[i]) == 0)
			return 0;
	}
	return error_set(err, ERR_USAGE, "--on-bad-value takes null, clamp or stop, not '%s'",
			 name);
}

/* A policy for one column beats one for all, in whichever order they are given. */
static int set_policies(struct column_mapping *m, const struct list *given, struct error *err)
{
	struct list pairs = {0};
	int rc = 0;

	for (size_t i = 0; i < given->count; i++) {
		if (strchr(given->items[i], '='))
			list_append(&pairs, given->items[i]);
		else
			for (size_t index = 0; rc == 0 && index < m->schema->count; index++)
				rc = set_policy(m, index, given->items[i], err);
	}
	if (rc == 0)
		rc = apply_pairs(m, "on-bad-value", &pairs, set_policy, err);
	list_release(&pairs);
	return rc;
}

static int set_key(struct column_mapping *m, struct error *err)
{
	const struct list *given = &m->options->key, *primary = &m->table->key;

	for (size_t i = 0; i < given->count; i++) {
		int index = require_column(m, "key", given->items[i], err);

		if (index < 0)
			return -1;
		schema_add_key(m->schema, (size_t)index);
	}
	for (size_t i = 0; given->count == 0 && i < primary->count; i++) {
		int index = column_mapping_find(m, primary->items[i]);

		/* Part of a key is no key. */
		if (index < 0 || strcmp(column_mapping_get_source(m, (size_t)index)->name,
					primary->items[i]) != 0) {
			m->schema->key_count = 0;
			break;
		}
		schema_add_key(m->schema, (size_t)index);
	}
	return 0;
}

static int set_mask(struct column_mapping *m, size_t index, const char *name, struct error *err)
{
	struct column *column = &m->schema->columns[index];
	bool is_hmac = strcmp(name, "hmac") == 0;

	if (!is_hmac && strcmp(name, "null") != 0)
		return error_set(err, ERR_USAGE, "--mask takes null or hmac, not '%s'", name);
	if (!is_hmac && schema_is_key(m->schema, index)) {
		error_set(err, ERR_USAGE, "with its key '%s' made NULL, all rows would be one",
			  column->name);
		return error_add_argument_hint(err, "use another --key, or --mask", "%s=hmac",
					       column_mapping_get_source(m, index)->name);
	}
	m->items[index].mask = is_hmac ? MASK_HMAC : MASK_NULL;
	if (is_hmac)
		column->type = (struct type){.kind = TYPE_STRING};
	return 0;
}

/* A misspelt name would leak the column, so each must be exactly that of a column. */
static int check_exclusions(const struct column_mapping *m, struct error *err)
{

	const struct list *excluded = &m->options->excluded;

	for (size_t i = 0; i < excluded->count; i++) {
		bool is_known =
			m->has_table_columns && db_table_find_column(m->table, excluded->items[i]);

		for (size_t k = 0; k < m->columns->count; k++)
			is_known |= strcmp(m->columns->items[k].name, excluded->items[i]) == 0;
		if (!is_known)
			return reject_name(m, "exclude", excluded->items[i], err);
	}
	return m->schema->count ? 0 : error_set(err, ERR_USAGE, "--exclude leaves no column");
}

static void add_columns(struct column_mapping *m)
{

	for (size_t i = 0; i < m->columns->count - m->internal_count; i++) {
		const struct db_column *read = &m->columns->items[i];
		const struct db_table_column *stored = db_table_find_column(m->table, read->name);

		if (list_has(&m->options->excluded, read->name))
			continue;
		char *name = column_name_map(read->name);
		m->items[m->schema->count].from = i;
		schema_add(m->schema, name, read->type)->comment =
			xstrdup_or_null(stored ? stored->comment : NULL);
		free(name);
	}
}

static int reject_collision(const struct column_mapping *m, struct error *err)
{
	size_t first, second;

	if (!schema_find_collision(m->schema, &first, &second))
		return 0;
	const char *name = column_mapping_get_source(m, second)->name,
		   *mapped = m->schema->columns[second].name;
	error_set(err, ERR_USAGE, "columns '%s' and '%s' of %s would both be '%s' in BigQuery",
		  column_mapping_get_source(m, first)->name, name, m->source_name, mapped);
	if (strcmp(column_mapping_get_source(m, first)->name, name) == 0)
		return error_add_hint(err, "give one of them another name with AS");
	return error_add_argument_hint(err, "give one of them another name: --rename", "%s=%s_2",
				       name, mapped);
}

/* A run that lacks a mask may lack the --rename too, so both names count. */
json_t *column_mapping_list_redacted(const struct column_mapping *m)
{
	const struct list *excluded = &m->options->excluded;
	json_t *hashes = NULL;

	for (size_t i = 0; i < excluded->count; i++)
		redaction_add_column(&hashes, excluded->items[i]);
	for (size_t i = 0; i < m->schema->count; i++) {
		if (m->items[i].mask) {
			redaction_add_column(&hashes, column_mapping_get_source(m, i)->name);
			redaction_add_column(&hashes, m->schema->columns[i].name);
		}
	}
	return hashes;
}

int column_mapping_build(struct column_mapping *m, struct error *err)
{
	const struct column_options *options = m->options;

	m->items = xcalloc(m->columns->count + 1, sizeof(*m->items));
	add_columns(m);
	if (check_exclusions(m, err) < 0 ||
	    apply_pairs(m, "rename", &options->renames, set_name, err) < 0 ||
	    reject_collision(m, err) < 0 ||
	    apply_pairs(m, "type", &options->types, set_type, err) < 0 ||
	    apply_pairs(m, "charset", &options->charsets, set_charset, err) < 0 ||
	    set_policies(m, &options->on_bad_value, err) < 0 || set_key(m, err) < 0)
		return -1;
	return apply_pairs(m, "mask", &options->masks, set_mask, err);
}

void column_mapping_release(struct column_mapping *m)
{
	free(m->items);
}
