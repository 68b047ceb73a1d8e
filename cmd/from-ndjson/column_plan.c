#include "column_plan.h"

#include "base/memory.h"
#include "base/text.h"
#include "bigquery/schema_file.h"
#include "cli/cli.h"
#include "cli/log.h"
#include "format/json/documents.h"
#include "infer_type.h"
#include "protocol/column_name.h"

#define COMMENT_MIXED "Mixed JSON values"

static char *get_column_name(const struct column_plan *plan, const char *member)
{
	const char *chosen = json_string_value(json_object_get(plan->renames, member));

	if (chosen || strcmp(member, DELETED_COLUMN) == 0)
		return xstrdup(chosen ? chosen : member);
	return column_name_map(member);
}

int column_plan_find_index(const struct column_plan *plan, const char *member)
{
	char *name = get_column_name(plan, member), *folded = column_name_fold(name);
	const json_t *index = json_object_get(plan->indexes, folded);

	free(folded);
	free(name);
	return index ? (int)json_integer_value(index) : -1;
}

/* The index of the column for `member`, which is added if it is new. */
static size_t find_or_add_column(struct column_plan *plan, const char *member)
{
	int found = column_plan_find_index(plan, member);
	size_t index = plan->schema.count;

	if (found >= 0)
		return (size_t)found;
	char *name = get_column_name(plan, member), *folded = column_name_fold(name);
	schema_add(&plan->schema, name, (struct type){.kind = TYPE_STRING});
	json_object_set_new(plan->indexes, folded, json_integer((json_int_t)index));
	plan->columns = xreallocarray(plan->columns, index + 1, sizeof(*plan->columns));
	plan->columns[index] = (struct planned_column){0};
	free(folded);
	free(name);
	return index;
}

/* An earlier declaration wins. */
static size_t declare_column(struct column_plan *plan, const struct column *given, bool is_typed)
{
	size_t index = find_or_add_column(plan, given->name);
	struct column *column = &plan->schema.columns[index];

	if (!plan->columns[index].is_typed) {
		plan->columns[index].is_typed = is_typed;
		column->inference = given->inference;
		column->type = given->type;
		plan->columns[index].normalizes_numbers =
			text_starts_with(given->comment ?: "", COMMENT_MIXED);
	}
	if (!column->comment)
		column->comment = xstrdup_or_null(given->comment);
	return index;
}

static int parse_pairs(json_t *into, const char *option, const struct list *pairs,
		       struct error *err)
{
	for (size_t i = 0; i < pairs->count; i++) {
		char *name = NULL;
		const char *value = cli_split_pair(option, pairs->items[i], &name, err);

		if (!value)
			return -1;
		json_object_set_new(into, name, json_string(value));
		free(name);
	}
	return 0;
}

static int check_pairs(struct column_plan *plan, struct error *err)
{
	const char *name;
	struct type type;
	json_t *value;

	json_object_foreach(plan->types, name, value) {
		if (type_parse(json_string_value(value), &type))
			continue;
		error_set(err, ERR_USAGE, "--type: there is no type '%s'",
			  json_string_value(value));
		return error_add_hint(err, "the types are " TYPE_NAMES);
	}
	json_object_foreach(plan->renames, name, value) {
		char *mapped = column_name_map(json_string_value(value));
		bool is_usable = strcmp(mapped, json_string_value(value)) == 0;

		free(mapped);
		if (!is_usable)
			return error_set(err, ERR_USAGE,
					 "--rename: BigQuery cannot hold a column named '%s'",
					 json_string_value(value));
	}
	return 0;
}

int column_plan_init(struct column_plan *plan, const struct column_plan_options *options,
		     const struct header *header, struct error *err)
{
	bool is_documents = header->format && strcmp(header->format, FORMAT_DOCUMENTS) == 0;
	struct schema file = {0};

	plan->continues_sync = sync_state_get_position(header->state) != NULL;
	plan->indexes = json_object();
	plan->renames = json_object();
	plan->types = json_object();
	if (parse_pairs(plan->renames, "rename", &options->renames, err) < 0 ||
	    parse_pairs(plan->types, "type", &options->types, err) < 0 ||
	    check_pairs(plan, err) < 0 ||
	    (options->schema_file && schema_read_file(&file, options->schema_file, err) < 0))
		return -1;
	for (size_t i = 0; i < file.count; i++)
		declare_column(plan, &file.columns[i], true);
	schema_release(&file);
	for (size_t i = 0; i < header->schema.count; i++) {
		const struct column *given = &header->schema.columns[i];
		/* Of a key, DynamoDB says only that it is a number. */
		bool is_number = is_documents && given->type.kind == TYPE_DECIMAL;
		/* A filter may since have given values to a column that had none. ndjson-map marks
		 * such a column as INFERRED_STRING. */
		bool is_provisional =
			given->inference == INFERRED_NULL || given->inference == INFERRED_STRING;
		size_t index = declare_column(plan, given, !is_number && !is_provisional);

		plan->columns[index].is_number = is_number;
		plan->columns[index].quotes_json = given->type.kind == TYPE_JSON;
	}
	for (size_t i = 0; !options->key.count && i < header->schema.key_count; i++)
		schema_add_key(&plan->schema,
			       find_or_add_column(
				       plan, header->schema.columns[header->schema.key[i]].name));
	return 0;
}

static int compare_first_seen(const void *a, const void *b)
{
	uint64_t first = (*(struct field_profile *const *)a)->first_seen;
	uint64_t second = (*(struct field_profile *const *)b)->first_seen;

	return (first > second) - (first < second);
}

static int add_member(struct column_plan *plan, const struct field_profile *m, struct error *err)
{
	size_t index = find_or_add_column(plan, m->name);
	struct planned_column *column = &plan->columns[index];

	if (plan->schema.count > SCHEMA_MAX_COLUMNS) {
		error_set(err, ERR_FAILED, "there are more names than a table can have columns");
		return add_column_limit_hint(err);
	}
	if (!column->member)
		column->member = xstrdup(m->name);
	type_statistics_merge(&column->statistics, &m->statistics);
	if (strcmp(column->member, m->name) == 0)
		return 0;
	const char *name = plan->schema.columns[index].name;
	error_set(err, ERR_FAILED, "'%s' and '%s' would both be the column '%s'", column->member,
		  m->name, name);
	return error_add_hint(err, "give one of them another name: --rename '%s=%s_2'", m->name,
			      name);
}

/* A small batch of DynamoDB's changes may have only nulls for an attribute. Any type would be a
 * guess that the target could reject, and a sparse stream needs no column to say NULL. */
static bool needs_column(const struct column_plan *plan, const json_t *non_null_fields,
			 const char *member)
{
	return !json_object_get(non_null_fields, SEQUENCE_COLUMN) ||
	       json_object_get(non_null_fields, member) || json_object_get(plan->types, member);
}

static int add_members(struct column_plan *plan, struct record_profiler *const *profilers,
		       size_t count, struct error *err)
{
	struct field_profile **all =
		xcalloc(count * SCHEMA_MAX_COLUMNS, sizeof(struct field_profile *));
	json_t *non_null_fields = json_object();
	size_t total = 0;
	int rc = 0;

	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < profilers[i]->count; j++)
			all[total++] = profilers[i]->members[j];
	qsort(all, total, sizeof(struct field_profile *), compare_first_seen);
	for (size_t i = 0; i < total; i++)
		if (all[i]->statistics.value_count)
			json_object_set_new(non_null_fields, all[i]->name, json_true());
	for (size_t i = 0; rc == 0 && i < total; i++)
		if (needs_column(plan, non_null_fields, all[i]->name))
			rc = add_member(plan, all[i], err);
	json_decref(non_null_fields);
	free(all);
	return rc;
}

/* Whether an earlier stage saw enough binary values to account for all of the column's. */
static bool is_counted(json_t *counters, const char *prefix, const struct planned_column *column)
{
	if (!counters || !column->member)
		return false;
	char *name = xasprintf("%s%s", prefix, column->member);
	uint64_t count = (uint64_t)json_integer_value(json_object_get(counters, name));

	json_object_del(counters, name);
	free(name);
	return count > 0 && count >= column->statistics.value_count;
}

static void choose_type(struct column *column, const struct planned_column *planned,
			json_t *counters)
{
	const struct type_statistics *e = &planned->statistics;
	bool is_binary = is_counted(counters, COUNTER_BINARY, planned);
	bool is_set = is_counted(counters, COUNTER_BINARY_SET, planned);

	if (planned->is_typed)
		return;
	if (strcmp(column->name, DELETED_COLUMN) == 0) {
		column->type.kind = TYPE_BOOL;
		return;
	}
	column->inference = planned->is_number ? INFERRED_NONE : type_statistics_classify(e);
	if (e->kinds)
		column->type = type_statistics_infer_type(e);
	else if (column->type.kind == TYPE_DECIMAL)
		column->type.kind =
			TYPE_INT64; /* a key without values: the type that casts to any */
	if (is_binary && column->inference == INFERRED_STRING && !e->has_non_base64) {
		column->type.kind = TYPE_BYTES;
		column->inference = INFERRED_TYPED;
	}
	if (column->type.kind == TYPE_JSON && !column->comment)
		column->comment = xstrdup(is_set ? COMMENT_BINARY_SET : COMMENT_JSON);
}

/* Without records nothing shows a misspelling, and the column is simply added. */
static int require_column(struct column_plan *plan, const char *option, const char *name,
			  bool is_empty, struct error *err)
{
	if (is_empty || column_plan_find_index(plan, name) >= 0)
		return (int)find_or_add_column(plan, name);
	return error_set(err, ERR_USAGE, "--%s names '%s', which no record has", option, name);
}

static int apply_options(struct column_plan *plan, const struct list *key, bool is_empty,
			 struct error *err)
{
	const char *name;
	json_t *value;

	for (size_t i = 0; i < key->count; i++) {
		int index = require_column(plan, "key", key->items[i], is_empty, err);

		if (index < 0)
			return -1;
		schema_add_key(&plan->schema, (size_t)index);
	}
	json_object_foreach(plan->types, name, value) {
		if (plan->continues_sync && !is_empty && column_plan_find_index(plan, name) < 0)
			log_note(
				"--type names '%s', which no record of this batch has: the column is NULL",
				name);
		int index =
			require_column(plan, "type", name, is_empty || plan->continues_sync, err);

		if (index < 0)
			return error_add_hint(err,
					      "declare a column that may be absent in --schema");
		plan->schema.columns[index].inference = INFERRED_NONE;
		plan->columns[index].is_typed =
			type_parse(json_string_value(value), &plan->schema.columns[index].type);
	}
	return 0;
}

/* In one string column, the keys 7 and "7" would be equal. */
static int check_key_types(const struct column_plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->schema.key_count; i++) {
		const struct planned_column *planned = &plan->columns[plan->schema.key[i]];
		const char *name = plan->schema.columns[plan->schema.key[i]].name;

		if (planned->is_typed || !type_statistics_has_mixed_types(&planned->statistics))
			continue;
		error_set(err, ERR_FAILED, "the key column '%s' has values of several JSON types",
			  name);
		error_add_hint(err,
			       "give --type '%s=json' if 7 and \"7\" are different keys, or "
			       "--type '%s=string' if they are the same",
			       name, name);
		return error_add_hint(
			err,
			"a table that version 0.1.0 filled has quoted keys, and needs '%s=json' or a replace",
			name);
	}
	return 0;
}

/* Rows without a key would all be merged into one. */
static int check_key(const struct column_plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->schema.key_count; i++) {
		size_t index = plan->schema.key[i];

		if (plan->columns[index].member)
			continue;
		error_set(err, ERR_FAILED, "no record has the key column '%s'",
			  plan->schema.columns[index].name);
		return error_add_hint(err,
				      "keep it in the records, or name another key with --key");
	}
	return 0;
}

int column_plan_finish(struct column_plan *plan, const struct column_plan_options *options,
		       struct record_profiler *const *profilers, size_t count, json_t *counters,
		       struct error *err)
{
	bool is_empty = true;

	for (size_t i = 0; i < count; i++)
		is_empty &= profilers[i]->records == 0;
	plan->is_empty = is_empty;
	/* A guess at the type of a key would clash with the target's, or become it. */
	if (is_empty && plan->schema.count == 0)
		return 0;
	if (add_members(plan, profilers, count, err) < 0 ||
	    apply_options(plan, &options->key, is_empty, err) < 0 ||
	    (!is_empty && check_key(plan, err) < 0) || check_key_types(plan, err) < 0)
		return -1;
	for (size_t i = 0; i < plan->schema.count; i++)
		choose_type(&plan->schema.columns[i], &plan->columns[i], counters);
	/* bq-diff gives the key the values of the rows that it deletes. */
	for (size_t i = 0; i < plan->schema.key_count; i++)
		if (plan->schema.columns[plan->schema.key[i]].inference == INFERRED_NULL)
			plan->schema.columns[plan->schema.key[i]].inference = INFERRED_STRING;
	if (plan->schema.count)
		return 0;
	error_set(err, ERR_FAILED, "the input has no members to make columns of");
	return error_add_hint(err, "name the columns with --schema, or the key with --key");
}

void column_plan_describe_mixed_columns(struct column_plan *plan)
{
	for (size_t i = 0; i < plan->schema.count; i++) {
		struct column *column = &plan->schema.columns[i];
		char *comment = column->comment;

		if (plan->columns[i].is_typed || column->inference < INFERRED_MIXED)
			continue;
		column->comment =
			comment ? xasprintf(COMMENT_MIXED ". %s", comment) : xstrdup(COMMENT_MIXED);
		free(comment);
	}
}

void column_plan_release(struct column_plan *plan)
{
	for (size_t i = 0; i < plan->schema.count; i++)
		free(plan->columns[i].member);
	free(plan->columns);
	schema_release(&plan->schema);
	json_decref(plan->indexes);
	json_decref(plan->renames);
	json_decref(plan->types);
}
