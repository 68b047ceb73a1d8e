#include "validate_input.h"

#include "base/memory.h"
#include "base/zone.h"
#include "bigquery/cast.h"
#include "bigquery/commit_log.h"
#include "canonical_sql.h"
#include "cli/log.h"
#include "format/json/documents.h"
#include "protocol/redaction.h"

struct input_validator {
	const struct bq_diff_options *options;
	struct header *header;
	const struct bq_target *target;
	struct comparison_plan *plan;
};

/* Indexes of the columns by name. */
struct column_lookup {
	json_t *staged; /* the stream's fields */
	struct bq_field_index staged_index, target_index;
	json_t *stream_indexes; /* by exact name */
	json_t *ignored;	/* a set of names */
};

static json_t *get_target_fields(const struct input_validator *v)
{
	return v->target->table.fields;
}

static int check_scope(const struct input_validator *v, struct error *err)
{
	enum scope scope = v->header->scope;

	if (v->target->name.partition[0]) {
		error_set(err, ERR_USAGE, "the target is a partition, not a table");
		return error_add_hint(err, "choose its rows with --target-where");
	}
	if (schema_find(&v->header->schema, DELETED_COLUMN) >= 0)
		return error_set(err, ERR_USAGE, "the stream is a diff already");
	if (v->header->is_row_limited) {
		error_set(
			err, ERR_USAGE,
			"the rows were truncated by --max-rows, so those left out would seem deleted");
		return error_add_hint(err,
				      "extract without --max-rows; to compare a range of keys, "
				      "give it to db-extract --where and to --target-where");
	}
	if (scope == SCOPE_FULL || scope == SCOPE_KEYS || v->options->target_where)
		return 0;
	error_set(err, ERR_USAGE,
		  "the stream's scope is '%s', so the rows that it leaves out would seem deleted",
		  scope_get_name(scope));
	error_add_hint(err, "extract without --cursor, --where and --query");
	return error_add_hint(err, "or say which of the table's rows it covers: --target-where SQL "
				   "(TRUE for all)");
}

static int find_columns(const struct column_lookup *c, const char *option, const struct list *names,
			struct error *err)
{
	for (size_t i = 0; i < names->count; i++)
		if (!json_object_get(c->stream_indexes, names->items[i]))
			return error_set(err, ERR_USAGE, "--%s: the stream has no column '%s'",
					 option, names->items[i]);
	return 0;
}

static bool is_accounted_for(const struct input_validator *v, const struct column_lookup *c,
			     const json_t *field)
{
	return bq_field_is_reserved(field) || field == v->plan->soft_delete ||
	       bq_field_index_find(&c->staged_index, bq_field_get_name(field));
}

static bool is_redacted(const struct input_validator *v, const json_t *field)
{
	return v->header->redacted &&
	       redaction_has_column(v->header->redacted, bq_field_get_name(field));
}

/* Without SOURCE_ID_COLUMN in its key, a delete would match the rows of other shards. */
static void add_shard_to_key(struct schema *schema)
{
	long index = schema_find(schema, SOURCE_ID_COLUMN);

	for (size_t i = 0; i < schema->key_count; i++)
		if ((long)schema->key[i] == index)
			return;
	if (index >= 0)
		schema_add_key(schema, (size_t)index);
}

static int choose_key(struct input_validator *v, const struct column_lookup *c, bool table_has_more,
		      struct error *err)
{
	const struct list *names = &v->options->shared.key;
	struct schema *schema = &v->header->schema;
	bool is_full_table = v->header->scope == SCOPE_FULL && schema->key_count == schema->count;

	if (find_columns(c, "key", names, err) < 0)
		return -1;
	schema->key_count = names->count ? 0 : schema->key_count;
	for (size_t i = 0; i < names->count; i++)
		schema_add_key(schema, (size_t)json_integer_value(json_object_get(
					       c->stream_indexes, names->items[i])));
	if (names->count && v->header->shard_id)
		add_shard_to_key(schema);
	v->plan->keyless = schema->key_count == 0;
	/* The scope of a filtered stream does not say that it has only keys. */
	v->plan->keys_only =
		v->header->scope == SCOPE_KEYS ||
		(schema->key_count == schema->count && table_has_more && !is_full_table);
	if (v->options->check)
		return 0;
	if (v->plan->keyless) {
		error_set(err, ERR_USAGE, "a repair needs a key, and the rows have none");
		return error_add_hint(err,
				      "name the columns that identify a row with --key COL,...; "
				      "or use --check, and 'bq-load --mode replace'");
	}
	if (!v->plan->keys_only || v->target->table.resource)
		return 0;
	error_set(err, ERR_FAILED, "there is no such table, and keys alone cannot fill one");
	return error_add_hint(err, "extract every column");
}

/* An append ignores keys, so it would add again what a repair had inserted early. */
static int check_appends(const struct input_validator *v, struct error *err)
{
	const struct bq_table_name *name = &v->target->name;
	const char *label = bq_commit_log_find_position(v->target->table.labels);

	if (!label || v->options->check || v->options->state || v->plan->keys_only)
		return 0;
	error_set(err, ERR_USAGE,
		  "a sync appends to the table, and would add the newest rows again");
	error_add_hint(err, "leave those rows to it: give --state the URL of its state");
	return error_add_hint(err,
			      "or, if it has ended for good: bq update --clear_label %s '%s:%s.%s'",
			      label, name->project, name->dataset, name->table);
}

static int check_lag(const struct input_validator *v, struct error *err)
{
	if (!v->header->lag_hint || v->options->check || !v->target->table.resource)
		return 0;
	error_set(
		err, ERR_FAILED,
		"the rows are from a replica that does not tell how far it lags, so newer rows could seem deleted");
	error_add_hint(err, "make it tell: %s", v->header->lag_hint);
	return error_add_hint(
		err,
		"or read from the primary, or state the longest lag: db-extract --lookback 1h");
}

static int find_soft_delete(struct input_validator *v, struct error *err)
{
	const char *name = v->options->soft_delete;

	v->plan->soft_delete = name ? bq_fields_find(get_target_fields(v), name)
				    : bq_fields_find_soft_delete(get_target_fields(v));
	if (!v->plan->soft_delete || bq_field_has_type(v->plan->soft_delete, BQ_TIMESTAMP))
		return 0;
	return error_set(err, ERR_USAGE, "--soft-delete: column '%s' is not a TIMESTAMP", name);
}

static int check_column(struct input_validator *v, const json_t *staged, const json_t *field,
			bool has_zone, struct error *err)
{
	const char *name = bq_field_get_name(staged);

	/* The merge adds no column for a member that has been nothing but null. */
	if (!field && v->target->table.resource && !v->options->add_columns &&
	    bq_field_get_inference(staged) != INFERRED_NULL) {
		if (v->options->check) {
			list_append(&v->plan->new_columns, name);
			return 0;
		}
		error_set(err, ERR_FAILED, "the table has no column '%s'", name);
		error_add_hint(err,
			       "give db-extract the --exclude, --mask and --rename of the sync");
		return error_add_hint(err,
				      "or, if the column belongs in BigQuery, give --add-columns");
	}
	if (!field || has_zone || !(bq_cast_get_requirements(staged, field) & CAST_ZONE))
		return 0;
	error_set(err, ERR_FAILED,
		  "column '%s' is %s in the rows, but %s in the table, and no time zone is known",
		  name, bq_field_get_type_name(staged), bq_field_get_type_name(field));
	return error_add_hint(err, "say which zone the times are in with --timezone ZONE");
}

/* A repair that went on would miss every change to the column. */
static int skip_column(struct input_validator *v, const json_t *staged, const json_t *field,
		       struct error *err)
{
	const char *name = bq_field_get_name(staged);
	const char *mode = bq_field_is_repeated(field) ? "REPEATED " : "";

	if (!v->options->check) {
		error_set(err, ERR_FAILED,
			  "column '%s' is %s in the rows, which cannot be compared with the "
			  "table's %s%s",
			  name, bq_field_get_type_name(staged), mode,
			  bq_field_get_type_name(field));
		err->reason = REASON_NEEDS_RESYNC;
		error_add_hint(err, "convert it with --type in db-extract or from-ndjson");
		return error_add_hint(err, "or, to miss changes to it alone, give --ignore '%s'",
				      name);
	}
	list_append(&v->plan->uncompared, name);
	v->plan->has_uncompared_columns = true;
	log_note("column '%s' is not compared: %s in the rows has no exact match in the table's "
		 "%s%s, so a change to it alone is not seen",
		 name, bq_field_get_type_name(staged), mode, bq_field_get_type_name(field));
	return 0;
}

static int reject_key(const char *name, struct error *err)
{
	error_set(err, ERR_USAGE, "the key '%s' cannot be compared", name);
	return error_add_hint(err, "name other columns that identify a row with --key");
}

static int reject_key_type(const json_t *staged, const json_t *field, struct error *err)
{
	reject_key(bq_field_get_name(staged), err);
	if (field && !bq_fields_have_same_type(staged, field, false))
		err->reason = REASON_NEEDS_RESYNC;
	return -1;
}

static int add_compared_column(struct input_validator *v, const struct column_lookup *c,
			       size_t index, bool is_key, struct error *err)
{
	const struct schema *schema = &v->header->schema;
	const char *name = schema->columns[index].name;
	const json_t *staged = json_array_get(c->staged, index);
	const json_t *field = bq_field_index_find(&c->target_index, name);
	bool is_ignored = json_object_get(c->ignored, name), has_zone = v->header->timezone != NULL;
	struct canonical_column *canonical = &v->plan->hasher.columns[v->plan->hasher.column_count];

	/* A repair sends whole rows, so even a column that it ignores must belong in the table. */
	if (!(is_ignored && v->options->check) && check_column(v, staged, field, has_zone, err) < 0)
		return -1;
	if (is_ignored) {
		list_append(&v->plan->uncompared, name);
		return is_key ? reject_key(name, err) : 0;
	}
	if (!canonical_column_init(canonical, schema, index, staged, field,
				   v->options->shared.allow_lossy))
		return is_key ? reject_key_type(staged, field, err)
			      : skip_column(v, staged, field, err);
	canonical->has_zone = has_zone;
	v->plan->hasher.column_count++;
	if (is_key && !canonical_column_is_reversible(canonical))
		return reject_key(name, err);
	if (field && bq_cast_get_requirements(staged, field) & CAST_LOSSY &&
	    (canonical->scale >= 0 || !bq_cast_get_widened_type(staged, field)))
		log_note("column '%s' is compared as the table's %s%s, which can lose digits", name,
			 bq_field_is_repeated(field) ? "REPEATED " : "",
			 bq_field_get_type_name(field));
	return 0;
}

static int add_compared_columns(struct input_validator *v, const struct column_lookup *c,
				struct error *err)
{
	const struct schema *schema = &v->header->schema;
	bool *is_key = xcalloc(schema->count + 1, sizeof(*is_key));
	int rc = 0;

	for (size_t i = 0; i < schema->key_count; i++)
		is_key[schema->key[i]] = true;
	v->plan->hasher.columns = xcalloc(schema->count + json_array_size(get_target_fields(v)),
					  sizeof(*v->plan->hasher.columns));
	for (int keys = 1; keys >= 0; keys--)
		for (size_t index = 0; rc == 0 && index < schema->count; index++)
			if (is_key[index] == keys)
				rc = add_compared_column(v, c, index, is_key[index], err);
	free(is_key);
	v->plan->hasher.key_count =
		v->plan->keyless ? v->plan->hasher.column_count : schema->key_count;
	return rc < 0 || v->plan->hasher.key_count
		       ? rc
		       : error_set(err, ERR_USAGE, "no column can be compared");
}

static void add_absent_column(struct input_validator *v, const json_t *field)
{
	v->plan->hasher.columns[v->plan->hasher.column_count++] =
		(struct canonical_column){.name = bq_field_get_name(field),
					  .target_name = bq_field_get_name(field),
					  .is_repeated = bq_field_is_repeated(field),
					  .is_absent = true};
}

/* The merge clears an excluded column, and what a sparse stream has no column for. Only a change
 * has a sequence number. */
static void add_absent_columns(struct input_validator *v, const json_t *absent)
{
	json_t *redacted = json_array(), *field;
	struct buf others = {0};
	size_t i;

	json_array_foreach(absent, i, field) {
		const char *name = bq_field_get_name(field);

		if (is_redacted(v, field))
			json_array_append(redacted, field);
		else if (!v->header->sparse || v->plan->keyless)
			buf_printf(&others, "%s%s", others.length ? ", " : "", name);
		else if (strcmp(name, SEQUENCE_COLUMN) != 0)
			add_absent_column(v, field);
	}
	json_array_foreach(redacted, i, field)
		add_absent_column(v, field);
	v->plan->redacted_count = json_array_size(redacted);
	if (others.length)
		log_note("not in the rows, and so not compared: %s", buf_get_text(&others));
	buf_release(&others);
	json_decref(redacted);
}

static int plan_columns(struct input_validator *v, const struct column_lookup *c, struct error *err)
{
	json_t *field;
	size_t i;

	if (find_columns(c, "ignore", &v->options->ignore, err) < 0)
		return -1;
	json_t *absent = json_array();
	json_array_foreach(get_target_fields(v), i, field)
		if (!is_accounted_for(v, c, field))
			json_array_append(absent, field);
	int rc = choose_key(v, c, json_array_size(absent) > 0, err) < 0
			 ? -1
			 : add_compared_columns(v, c, err);
	if (rc == 0 && !v->plan->keys_only)
		add_absent_columns(v, absent);
	json_decref(absent);
	return rc;
}

static void index_columns(struct column_lookup *c, const struct input_validator *v)
{
	const struct schema *schema = &v->header->schema;

	c->staged = bq_fields_from_stream(schema);
	bq_field_index_build(&c->staged_index, c->staged);
	bq_field_index_build(&c->target_index, get_target_fields(v));
	c->stream_indexes = json_object();
	for (size_t i = 0; i < schema->count; i++)
		json_object_set_new(c->stream_indexes, schema->columns[i].name,
				    json_integer((json_int_t)i));
	c->ignored = json_object();
	for (size_t i = 0; i < v->options->ignore.count; i++)
		json_object_set_new(c->ignored, v->options->ignore.items[i], json_true());
}

static void release_columns(struct column_lookup *c)
{
	bq_field_index_release(&c->staged_index);
	bq_field_index_release(&c->target_index);
	json_decref(c->staged);
	json_decref(c->stream_indexes);
	json_decref(c->ignored);
}

static int build_plan(struct input_validator *v, struct error *err)
{
	struct header *header = v->header;
	uint64_t rows = (uint64_t)v->target->table.row_count;

	if (v->options->shared.timezone) {
		free(header->timezone);
		header->timezone = xstrdup(v->options->shared.timezone);
	}
	if (check_scope(v, err) < 0 || check_lag(v, err) < 0 || find_soft_delete(v, err) < 0 ||
	    (header->timezone && zone_select(header->timezone, err) < 0))
		return -1;
	v->plan->row_version = bq_fields_find(get_target_fields(v), ROW_VERSION_COLUMN);
	row_hasher_init(&v->plan->hasher, &header->schema, rows);
	struct column_lookup columns = {0};
	index_columns(&columns, v);
	int rc = plan_columns(v, &columns, err);
	release_columns(&columns);
	return rc < 0 ? -1 : check_appends(v, err);
}

int comparison_plan_build(struct comparison_plan *plan, const struct bq_diff_options *options,
			  struct header *header, const struct bq_target *target, struct error *err)
{
	return build_plan(&(struct input_validator){options, header, target, plan}, err);
}

void comparison_plan_release(struct comparison_plan *plan)
{
	row_hasher_release(&plan->hasher);
	list_release(&plan->uncompared);
	list_release(&plan->new_columns);
}
