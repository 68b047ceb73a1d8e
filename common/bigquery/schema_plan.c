#include "bigquery/schema_plan.h"

#include "bigquery/access_policies.h"
#include "bigquery/cast.h"
#include "bigquery/dropped_columns.h"
#include "bigquery/partitioning.h"
#include "cli/log.h"

struct planner {
	struct bq_schema_plan *plan;
	const struct bq_settings *settings;
	struct bq_field_index stated_types, stated_schema; /* of --type and --schema */
	unsigned permitted;
	bool is_new, may_retype, rebuilds;
	bool has_other_columns; /* than those that are INFERRED_NULL */
};

/* The field that the user stated for a column, or NULL. */
static json_t *find_requested_field(const struct planner *p, const char *name)
{
	json_t *field = bq_field_index_find(&p->stated_types, name);

	return field ? field : bq_field_index_find(&p->stated_schema, name);
}

static void set_type(json_t *field, const json_t *like)
{
	static const char *const members[] = {"type", "precision", "scale", "maxLength"};

	for (size_t i = 0; i < ARRAY_LENGTH(members); i++) {
		json_object_del(field, members[i]);
		json_object_set(field, members[i], json_get_member(like, members[i]));
	}
}

/* Takes ownership of `field`. */
static json_t *add_field(struct planner *p, json_t *field)
{
	const json_t *typed = bq_field_index_find(&p->stated_types, bq_field_get_name(field));

	if (typed)
		set_type(field, typed);
	if (!p->is_new && json_has_text(field, "mode", "REQUIRED"))
		json_object_del(field, "mode");
	json_array_append_new(p->plan->fields, field);
	bq_field_index_add(&p->plan->field_index, field);
	p->plan->needs_patch = true;
	return field;
}

static json_t *copy_without_attributes(json_t *field)
{
	json_t *alone = json_pack("[O]", field), *plain = bq_fields_strip_attributes(alone);
	json_t *copy = json_incref(json_array_get(plain, 0));

	json_decref(alone);
	json_decref(plain);
	return copy;
}

/* "column 'a' is INT64 <here>, but STRING in the table" */
static void report_type_mismatch(const json_t *from, const char *here, const json_t *to,
				 const char *consequence, struct error *err)
{
	struct buf text = {0};

	bq_field_add_type(&text, from, true);
	buf_printf(&text, " %s, but ", here);
	bq_field_add_type(&text, to, true);
	error_set(err, ERR_FAILED, "column '%s' is %s in the table%s", bq_field_get_name(from),
		  buf_get_text(&text), consequence);
	buf_release(&text);
}

static int check_cast(struct planner *p, const json_t *from, const json_t *to, struct error *err)
{
	unsigned needs = bq_cast_get_requirements(from, to), lacking = needs & ~p->permitted;

	p->plan->needs |= needs;
	if (!lacking)
		return 0;
	const char *consequence = "";
	if (!(lacking & CAST_IMPOSSIBLE))
		consequence = lacking & CAST_LOSSY ? ", which can lose digits"
						   : ", and no time zone is known";
	report_type_mismatch(from, "in the rows", to, consequence, err);
	if (!p->is_new)
		err->reason = REASON_NEEDS_RESYNC;
	if (lacking & CAST_LOSSY)
		error_add_hint(err, "accept the loss with --allow-lossy");
	if (lacking & CAST_ZONE)
		error_add_hint(err, "say which zone the times are in with --timezone ZONE");
	if (lacking & CAST_IMPOSSIBLE && bq_field_get_inference(from))
		error_add_hint(
			err,
			"convert it with from-ndjson --type '%s=%s', or give it a new column with "
			"from-ndjson --rename",
			bq_field_get_name(from), bq_field_has_type(to, BQ_JSON) ? "json" : "TYPE");
	else if (lacking & CAST_IMPOSSIBLE)
		error_add_hint(err,
			       "convert it with 'db-extract --type', or give it a new column with "
			       "'db-extract --rename'");
	return error_add_hint(err, "or reload the table with 'bq-load --mode replace --rebuild'");
}

static int check_key_casts(const struct planner *p, const struct bq_batch *batch, struct error *err)
{
	json_t *name;
	size_t i;

	json_array_foreach(batch->key, i, name) {
		const char *text = json_string_value(name);
		const json_t *from = bq_batch_find_field(batch, text);
		const json_t *to = bq_field_index_find(&p->plan->field_index, text);

		if (!bq_cast_merges_json_types(from, to))
			continue;
		report_type_mismatch(from, "in the rows", to,
				     ", so keys such as 7 and \"7\" would become equal", err);
		return error_add_hint(
			err,
			"if they are the same key, give key column '%s' the table's type "
			"with from-ndjson --type",
			text);
	}
	return 0;
}

/* A member that has only been null has no type yet, and a guess would bind every later batch. So
 * its column is added with its first value, unless the table needs it now. */
static bool is_deferred(const struct planner *p, const struct bq_batch *batch, const json_t *from)
{
	const char *name = bq_field_get_name(from);

	return bq_field_get_inference(from) == INFERRED_NULL && p->has_other_columns &&
	       !bq_field_index_find(&p->plan->field_index, name) &&
	       !find_requested_field(p, name) && !json_array_has(batch->key, name) &&
	       !json_array_has(json_get_member(p->settings->table, "clustering.fields"), name);
}

/* Short of a rebuild, the table keeps a type that the user chose or that it can widen. */
static bool should_retype(const struct planner *p, const json_t *from, const json_t *to)
{
	unsigned needs = bq_cast_get_requirements(from, to);

	if (bq_fields_have_same_type(from, to, false) ||
	    bq_field_get_inference(from) == INFERRED_NULL)
		return false;
	if (p->rebuilds)
		return true;
	if (bq_cast_get_widened_type(from, to))
		return false;
	if (needs)
		return (needs & ~p->permitted) != 0;
	return !bq_field_get_inference(from) && !bq_field_has_type(to, BQ_JSON);
}

static void retype_field(struct planner *p, json_t *field, json_t *like)
{
	json_t *retyped = copy_without_attributes(like);

	json_object_set(retyped, "name", json_get_member(field, "name"));
	json_object_set(retyped, "description", json_get_member(field, "description"));
	json_object_clear(field);
	json_object_update_new(field, retyped);
	p->plan->rewrites_schema = true;
}

static int plan_column(struct planner *p, json_t *from, struct error *err)
{
	const char *name = bq_field_get_name(from);
	json_t *to = bq_field_index_find(&p->plan->field_index, name),
	       *requested = find_requested_field(p, name);

	if (!to) {
		to = add_field(p, copy_without_attributes(from));
		json_object_set_new(p->plan->added, name, json_true());
	}
	if (p->may_retype && (requested ? !bq_fields_have_same_type(requested, to, false)
					: should_retype(p, from, to)))
		retype_field(p, to, requested ? requested : from);
	if (requested && !bq_fields_have_same_type(requested, to, false)) {
		report_type_mismatch(requested, "by --type or --schema", to, "", err);
		return error_add_hint(err, "leave that out, or load everything into a new table");
	}
	const char *wider = requested ? NULL : bq_cast_get_widened_type(from, to);
	if (wider) {
		json_t *like = json_pack("{ss}", "type", wider);

		set_type(to, like);
		json_object_set_new(p->plan->widenings, name, json_string(wider));
		json_decref(like);
	}
	if (json_get_member(from, "description") && !json_get_member(to, "description")) {
		json_object_set(to, "description", json_get_member(from, "description"));
		p->plan->needs_patch = true;
	}
	return check_cast(p, from, to, err);
}

static int plan_columns(struct planner *p, const struct bq_batch *batch, struct error *err)
{
	json_t *fields = p->plan->fields, *field;
	size_t i;

	/* A column that the source has dropped stays, and new rows have NULL in it. */
	json_array_foreach(fields, i, field) {
		if (json_has_text(field, "mode", "REQUIRED") &&
		    !find_requested_field(p, bq_field_get_name(field)) &&
		    !bq_batch_has_only_keys(batch) &&
		    !bq_batch_find_field(batch, bq_field_get_name(field))) {
			json_object_set_new(field, "mode", json_string("NULLABLE"));
			p->plan->needs_patch = true;
		}
	}
	json_array_foreach(p->settings->schema, i, field) {
		if (!bq_field_index_find(&p->plan->field_index, bq_field_get_name(field))) {
			add_field(p, json_deep_copy(field));
			json_object_set_new(p->plan->added, bq_field_get_name(field), json_true());
		}
	}
	p->has_other_columns = json_array_size(fields) > 0;
	json_array_foreach(batch->fields, i, field)
		p->has_other_columns |= bq_field_get_inference(field) != INFERRED_NULL;
	json_array_foreach(batch->fields, i, field)
		if (!bq_field_is_reserved(field) && !is_deferred(p, batch, field) &&
		    plan_column(p, field, err) < 0)
			return -1;
	if (check_key_casts(p, batch, err) < 0)
		return -1;
	json_array_foreach(p->settings->types, i, field)
		if (!bq_field_index_find(&p->plan->field_index, bq_field_get_name(field)))
			return error_set(err, ERR_USAGE, "--type: there is no column '%s'",
					 bq_field_get_name(field));
	if (batch->has_row_version &&
	    !bq_field_index_find(&p->plan->field_index, ROW_VERSION_COLUMN))
		add_field(p,
			  json_pack("{ss ss ss}", "name", ROW_VERSION_COLUMN, "type", "TIMESTAMP",
				    "description", "When diffsync read this row from its source"));
	return 0;
}

static int plan_soft_delete(struct planner *p, const struct bq_batch *batch, struct error *err)
{
	const char *name = p->settings->soft_delete;
	json_t *marked = bq_fields_find_soft_delete(p->plan->fields);

	if (!name)
		return 0;
	json_t *field = bq_field_index_find(&p->plan->field_index, name);
	if (marked && field != marked)
		return error_set(err, ERR_USAGE,
				 "--soft-delete: the table records deletes in column '%s'",
				 bq_field_get_name(marked));
	if (!field)
		field = add_field(p, json_pack("{ss ss}", "name", name, "type", "TIMESTAMP"));
	if (!bq_field_has_type(field, BQ_TIMESTAMP) || bq_field_is_reserved(field) ||
	    bq_batch_find_field(batch, name)) {
		error_set(err, ERR_USAGE, "--soft-delete: column '%s' has another use", name);
		return error_add_hint(err, "name a new column, or a TIMESTAMP that the rows lack");
	}
	if (marked)
		return 0;
	bq_field_add_mark(field, SOFT_DELETE_MARK);
	p->plan->needs_patch = true;
	return 0;
}

/* The row version and the soft-delete column are diffsync's own, and stay. */
static void plan_rebuild(struct planner *p, const struct bq_batch *batch)
{
	json_t *fields = p->plan->fields;
	const json_t *soft_delete = bq_fields_find_soft_delete(fields);

	/* No existing row belongs to a shard, so the commit must replace them all. */
	if (batch->staging.shard_id && !bq_fields_find(fields, SOURCE_ID_COLUMN))
		p->plan->rewrites_schema = true;
	for (size_t i = json_array_size(fields); i-- > 0;) {
		const json_t *field = json_array_get(fields, i);
		const char *name = bq_field_get_name(field);

		if (bq_batch_find_field(batch, name) || find_requested_field(p, name) ||
		    bq_field_is_reserved(field) || field == soft_delete)
			continue;
		json_array_remove(fields, i);
		p->plan->rewrites_schema = true;
	}
}

int bq_schema_plan_build(struct bq_schema_plan *plan, const json_t *existing,
			 const struct bq_batch *batch, const struct bq_settings *settings,
			 unsigned permitted, struct error *err)
{
	const json_t *requested = settings->table;
	struct planner p = {plan, settings, .permitted = permitted, .is_new = !existing};

	bq_schema_plan_release(plan);
	plan->table = json_object();
	plan->widenings = json_object();
	plan->added = json_object();
	json_object_update_new(plan->table, json_deep_copy(existing ? existing : requested));
	if (!json_is_array(json_get_member(plan->table, "schema.fields")))
		json_object_set_new(plan->table, "schema", json_pack("{s[]}", "fields"));
	plan->fields = json_get_member(plan->table, "schema.fields");
	bq_field_index_build(&p.stated_types, settings->types);
	bq_field_index_build(&p.stated_schema, settings->schema);
	p.may_retype = existing && batch->may_rewrite_schema;
	p.rebuilds = p.may_retype && batch->rebuilds;
	if (p.rebuilds)
		plan_rebuild(&p, batch);
	bq_field_index_build(&plan->field_index, plan->fields);
	bool has_failed = plan_columns(&p, batch, err) < 0 || plan_soft_delete(&p, batch, err) < 0;
	bq_field_index_release(&p.stated_types);
	bq_field_index_release(&p.stated_schema);
	if (has_failed)
		return -1;
	if (plan->rewrites_schema)
		bq_clustering_remove_invalid_columns(plan->table);
	return existing ? bq_partitioning_check_match(existing, requested, err)
			: bq_partitioning_apply_defaults(plan->table, batch->key, err);
}

void bq_schema_plan_release(struct bq_schema_plan *plan)
{
	json_decref(plan->table);
	json_decref(plan->widenings);
	json_decref(plan->added);
	bq_field_index_release(&plan->field_index);
	*plan = (struct bq_schema_plan){0};
}

/* Partitioned staging would spend its quota of partition changes on every chunk. */
bool bq_schema_plan_can_copy(const struct bq_schema_plan *plan, const struct bq_batch *batch)
{
	json_t *plain = bq_fields_strip_attributes(batch->fields), *to;
	size_t i;

	if (batch->has_row_version)
		json_array_append_new(plain, bq_field_parse(ROW_VERSION_COLUMN, "TIMESTAMP"));
	struct bq_field_index plain_index = {0};
	bq_field_index_build(&plain_index, plain);
	bool alike = json_array_size(plain) == json_array_size(plan->fields);
	json_array_foreach(plan->fields, i, to) {
		const json_t *from = bq_field_index_find(&plain_index, bq_field_get_name(to));

		alike = alike && json_has_text(from, "name", bq_field_get_name(to)) &&
			bq_fields_have_same_type(from, to, true);
	}
	bq_field_index_release(&plain_index);
	json_decref(plain);
	return alike && !bq_fields_have_required(plan->fields) &&
	       !bq_fields_have_access_policies(plan->fields) &&
	       !bq_partitioning_get_column(plan->table) && !batch->staging.stored_types;
}

static const char *describe_effect(const struct bq_batch *batch, const json_t *from,
				   const json_t *to)
{
	if (from)
		return bq_cast_get_requirements(from, to) & CAST_LOSSY ? " (can lose digits)" : "";
	if (bq_field_is_reserved(to))
		return "";
	return bq_is_column_cleared(batch, to) ? " (not in the rows; set to NULL)"
					       : " (not in the rows; kept)";
}

void bq_schema_plan_log(const struct bq_schema_plan *plan, const struct bq_batch *batch)
{
	struct buf text = {0};
	json_t *to;
	size_t i;

	json_array_foreach(plan->fields, i, to) {
		const char *name = bq_field_get_name(to);
		const json_t *from = bq_batch_find_field(batch, name);

		text.length = 0;
		if (from) {
			bq_field_add_type(&text, from, true);
			buf_add_text(&text, " -> ");
		}
		bq_field_add_type(&text, to, true);
		log_note("column %s: %s%s%s%s", name, buf_get_text(&text),
			 json_object_get(plan->added, name) ? " (new)" : "",
			 json_object_get(plan->widenings, name) ? " (widened)" : "",
			 describe_effect(batch, from, to));
	}
	buf_release(&text);
}
