#include "bigquery/batch.h"

#include "base/calendar.h"
#include "bigquery/cast.h"
#include "bigquery/sql.h"
#include "bigquery/staging_manifest.h"
#include "bigquery/table.h"
#include "protocol/write_policy.h"

#include <strings.h>

static bool get_table_name(const struct bq_batch *batch, size_t index, struct bq_table_name *name)
{
	const char *text = json_string_value(json_array_get(batch->tables, index));
	struct error ignored;

	return text && bq_name_parse(name, text, &ignored) == 0 && name->project[0];
}

static int check_receipt(struct bq_batch *batch, struct error *err)
{
	bool is_private = !batch->staging.is_named && !batch->staging.is_external;
	struct bq_table_name name;

	if (!batch->snapshot || !json_is_array(batch->tables) || !batch->staging.load_id ||
	    bq_batch_get_row_count(batch) < 0)
		return error_set(err, ERR_FAILED,
				 "member '" STAGING_MEMBER "' does not describe staged rows");
	for (size_t i = 0; i < json_array_size(batch->tables); i++)
		if (!get_table_name(batch, i, &name) ||
		    (is_private && !strstr(name.table, STAGING_INFIX)))
			return error_set(err, ERR_FAILED, "table %zu is not staging", i + 1);
	return bq_fields_check(batch->fields, err);
}

/* A --key without SOURCE_ID_COLUMN would match the rows of other shards. */
static int add_shard_to_key(struct bq_batch *batch, struct error *err)
{
	if (!bq_batch_find_field(batch, SOURCE_ID_COLUMN))
		return error_set(err, ERR_FAILED,
				 "the stream has --source-id '%s', but no column '%s'",
				 batch->staging.shard_id, SOURCE_ID_COLUMN);
	if (json_array_size(batch->key) && !json_array_has(batch->key, SOURCE_ID_COLUMN))
		json_array_append_new(batch->key, json_string(SOURCE_ID_COLUMN));
	return 0;
}

int bq_batch_open(struct bq_batch *batch, struct receipt *receipt,
		  const struct bq_settings *settings, struct error *err)
{
	json_t *key = settings->key, *name;
	size_t i;

	*batch = (struct bq_batch){
		.receipt = receipt,
		.snapshot = receipt->snapshot,
		.key = json_array(),
		.staging = bq_staging_info_parse(receipt),
	};
	batch->fields = batch->staging.fields;
	batch->tables = batch->staging.tables;
	if (check_receipt(batch, err) < 0) {
		batch->tables = NULL; /* so that none is dropped */
		return error_wrap(err, "damaged receipt");
	}
	bq_field_index_build(&batch->field_index, batch->fields);
	json_array_foreach(key ? key : batch->staging.key, i, name) {
		const char *text = json_is_string(name) ? json_string_value(name) : "";
		json_t *field = bq_batch_find_field(batch, text);

		if (!field || bq_field_is_reserved(field))
			return error_set(err, ERR_USAGE, "the key '%s' is not among the columns",
					 text);
		json_array_append(batch->key, json_get_member(field, "name"));
	}
	return batch->staging.shard_id ? add_shard_to_key(batch, err) : 0;
}

void bq_batch_release(struct bq_batch *batch)
{
	receipt_free(batch->receipt);
	bq_staging_info_release(&batch->staging);
	json_decref(batch->key);
	bq_field_index_release(&batch->field_index);
}

json_t *bq_batch_find_field(const struct bq_batch *batch, const char *name)
{
	return bq_field_index_find(&batch->field_index, name);
}

struct redactions bq_batch_get_redactions(const struct bq_batch *batch)
{
	return (struct redactions){batch->staging.redacted, batch->staging.omitted,
				   batch->staging.renamed};
}

struct snapshot_conflict bq_batch_describe_conflict(const struct bq_batch *batch,
						    int64_t later_snapshot)
{
	struct snapshot_conflict conflict = {batch->snapshot, later_snapshot,
					     batch->staging.lag_hint, 0};

	if (batch->staging.source_id)
		conflict.read_started = batch->receipt->started;
	return conflict;
}

int64_t bq_batch_get_row_count(const struct bq_batch *batch)
{
	return batch->receipt->row_count;
}

bool bq_batch_is_empty(const struct bq_batch *batch)
{
	return bq_batch_get_row_count(batch) == 0 && !batch->staging.is_uncounted;
}

bool bq_batch_has_deletes(const struct bq_batch *batch)
{
	return bq_batch_find_field(batch, DELETED_COLUMN) != NULL;
}

bool bq_batch_has_scope(const struct bq_batch *batch, enum scope scope)
{
	return batch->staging.scope && strcmp(batch->staging.scope, scope_get_name(scope)) == 0;
}

bool bq_batch_has_only_keys(const struct bq_batch *batch)
{
	return bq_batch_has_scope(batch, SCOPE_KEYS);
}

int64_t bq_batch_get_preceding_row_count(const struct bq_batch *batch,
					 const struct bq_settings *settings)
{
	const struct position *position = sync_state_get_position(batch->receipt->state);
	const struct partial_read *read = position_get_partial_read(position);

	if (!read || !read->has_unique_key || position->value || settings->key ||
	    bq_batch_has_deletes(batch) || bq_batch_has_only_keys(batch))
		return -1;
	return read->row_count;
}

const char *bq_batch_get_timezone(const struct bq *bq, const struct bq_batch *batch)
{
	const char *zone = bq->settings.timezone;

	return zone ? zone : batch->staging.timezone;
}

/* Whether the batch is matched by the key that its stream has, if that has one. */
static bool keeps_key(const struct bq_batch *batch)
{
	const json_t *own = batch->staging.key;
	json_t *name, *other;
	size_t i, j, shared = 0;

	json_array_foreach(own, i, name)
		json_array_foreach(batch->key, j, other)
			shared += json_equal(name, other) ? 1 : 0;
	return !json_array_size(own) ||
	       (shared == json_array_size(own) && shared == json_array_size(batch->key));
}

/* A receipt does not tell the other kinds apart, and a merge accepts them alike. */
static enum stream_content get_content(const struct bq_batch *batch)
{
	if (bq_batch_has_deletes(batch))
		return CONTENT_DELETES;
	return bq_batch_has_only_keys(batch) ? CONTENT_KEYS : CONTENT_CHANGES;
}

int bq_batch_check_mergeable(const struct bq_batch *batch, struct error *err)
{
	const struct write_request request = {.mode = WRITE_MERGE, .content = get_content(batch)};

	if (write_policy_check_stream(&request, err) < 0)
		return -1;
	if (json_array_size(batch->key) == 0 && !batch->staging.is_empty) {
		error_set(err, ERR_USAGE, "a merge needs a key, and the rows have none");
		return error_add_hint(err,
				      "name the columns that identify a row with --key COL,...; or "
				      "use 'bq-load --mode replace' or '--mode append'");
	}
	/* A delete has NULL in all but the stream's key, so another key would match other rows. */
	if (bq_batch_has_deletes(batch) && !keeps_key(batch)) {
		error_set(err, ERR_USAGE, "--key is not the key that names the stream's deletes");
		return error_add_hint(err, "leave it out here, and give it to bq-diff");
	}
	return 0;
}

static void add_tables(struct buf *sql, const struct bq_batch *batch)
{
	bool several = json_array_size(batch->tables) > 1;
	json_t *table;
	size_t i;

	buf_add_text(sql, several ? "(SELECT * FROM " : "");
	json_array_foreach(batch->tables, i, table)
		sql_add(sql, "%s%N", i ? " UNION ALL SELECT * FROM " : "",
			json_string_value(table));
	sql_add(sql, "%s AS " NEW_ROW, several ? ")" : "");
}

void bq_batch_add_from(struct buf *sql, const struct bq_batch *batch)
{
	const json_t *stored = batch->staging.stored_types;
	json_t *field;
	size_t i;

	if (!stored) {
		add_tables(sql, batch);
		return;
	}
	json_array_foreach(batch->fields, i, field) {
		const char *name = bq_field_get_name(field);

		buf_add_text(sql, i ? ", " : "(SELECT ");
		if (!json_object_get(stored, name))
			sql_add(sql, NEW_ROW ".%N", name);
		else if (bq_field_has_type(field, BQ_DATETIME))
			sql_add(sql, "DATETIME(" NEW_ROW ".%N, 'UTC') AS %N", name, name);
		else
			sql_add(sql, "CAST(" NEW_ROW ".%N AS %s) AS %N", name,
				bq_field_get_type_name(field), name);
	}
	buf_add_text(sql, " FROM ");
	add_tables(sql, batch);
	buf_add_text(sql, ") AS " NEW_ROW);
}

static void add_value(struct buf *sql, const struct bq_batch *batch, const json_t *to,
		      const struct cast_context *context)
{
	const json_t *from = bq_batch_find_field(batch, bq_field_get_name(to));
	char snapshot[TIME_BUFFER_SIZE];

	if (strcasecmp(bq_field_get_name(to), ROW_VERSION_COLUMN) == 0) {
		sql_add(sql, "TIMESTAMP %L", format_timestamp(snapshot, batch->snapshot));
	} else if (from) {
		bq_cast_add(sql, from, to, context);
	} else {
		buf_add_text(sql, "CAST(NULL AS ");
		bq_field_add_type(sql, to, false);
		buf_add_char(sql, ')');
	}
}

void bq_batch_add_select(struct buf *sql, const struct bq *bq, const struct bq_batch *batch,
			 const json_t *fields)
{
	const struct cast_context context = {
		.row = NEW_ROW,
		.key = batch->key,
		.timezone = bq_batch_get_timezone(bq, batch),
		.allow_lossy = bq->settings.allow_lossy,
	};
	json_t *field;
	size_t i;

	json_array_foreach(fields, i, field) {
		buf_add_text(sql, i ? ", " : "SELECT ");
		add_value(sql, batch, field, &context);
		sql_add(sql, " AS %N", bq_field_get_name(field));
	}
	if (bq_batch_has_deletes(batch))
		buf_add_text(sql, ", " NEW_ROW "." DELETED_COLUMN " IS TRUE AS " DELETED_COLUMN);
	buf_add_text(sql, "\nFROM ");
	bq_batch_add_from(sql, batch);
	if (batch->staging.is_named)
		sql_add(sql, " WHERE IF(" NEW_ROW "." LOAD_ID_COLUMN " = %L, TRUE, ERROR(%L))",
			batch->staging.load_id, STAGING_CHANGED_MESSAGE);
	else
		buf_add_text(sql, " WHERE TRUE");
}

json_t *bq_batch_get_table_references(const struct bq_batch *batch)
{
	json_t *references = json_array();
	struct bq_table_name name;

	for (size_t i = 0; get_table_name(batch, i, &name); i++)
		json_array_append_new(references, bq_name_to_json(&name));
	return references;
}

void bq_batch_discard(struct bq *bq, const struct bq_batch *batch)
{
	struct bq_table_name name;

	for (size_t i = 0; !batch->staging.is_dry_run && get_table_name(batch, i, &name); i++)
		bq_table_discard(bq, &name);
}
