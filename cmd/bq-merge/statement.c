#include "statement.h"

#include "base/calendar.h"
#include "bigquery/dropped_columns.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"

#define IS_NEW "_diffsync_is_new"
#define COPIES "_diffsync_copies"
#define SURVIVES "_diffsync_survives"
#define INSERTS "_diffsync_inserts"
/* A collation, which a column may inherit from its dataset, would make 'a' and 'A' one key. */
#define BYTES_OF(row) "CAST(" row ".%N AS BYTES)"
#define SAME_BYTES "IFNULL(" BYTES_OF(OLD_ROW) ", b'') = IFNULL(" BYTES_OF(NEW_ROW) ", b'')"

static const json_t *get_key_field(const struct merge *m, size_t index)
{
	return bq_field_index_find(&m->target->plan.field_index,
				   json_string_value(json_array_get(m->batch->key, index)));
}

/* Whether the batch writes this column of the target. */
static bool is_written(const struct merge *m, const json_t *field)
{
	return bq_field_is_reserved(field) || field == m->soft_delete ||
	       bq_batch_find_field(m->batch, bq_field_get_name(field)) ||
	       bq_is_column_cleared(m->batch, field);
}

/* Floats and JSON cannot be grouped or matched as they are, but their text can. */
static bool needs_text(const json_t *field)
{
	return !bq_field_is_ordered(field) || bq_field_has_type(field, BQ_FLOAT64);
}

static void add_column(struct buf *sql, const char *row, const json_t *field, bool as_text)
{
	sql_add(sql, as_text ? "TO_JSON_STRING(%s.%N)" : "%s.%N", row, bq_field_get_name(field));
}

static void add_equality(struct buf *sql, const char *name)
{
	sql_add(sql,
		"(" OLD_ROW ".%N = " NEW_ROW ".%N OR (" OLD_ROW ".%N IS NULL AND " NEW_ROW
		".%N IS NULL))",
		name, name, name, name);
}

void merge_add_same_key(struct buf *sql, const struct merge *m)
{
	for (size_t i = 0; i < json_array_size(m->batch->key); i++) {
		const json_t *field = get_key_field(m, i);
		const char *name = bq_field_get_name(field);

		buf_add_text(sql, i ? " AND " : "");
		if (needs_text(field)) {
			add_column(sql, OLD_ROW, field, true);
			buf_add_text(sql, " = ");
			add_column(sql, NEW_ROW, field, true);
		} else {
			add_equality(sql, name);
		}
		if (bq_field_has_type(field, BQ_STRING))
			sql_add(sql, " AND " SAME_BYTES, name, name);
	}
}

static void add_over_key(struct buf *sql, const struct merge *m)
{
	for (size_t i = 0; i < json_array_size(m->batch->key); i++) {
		const json_t *field = get_key_field(m, i);

		buf_add_text(sql, i ? ", " : " OVER (PARTITION BY ");
		if (bq_field_has_type(field, BQ_STRING))
			sql_add(sql, BYTES_OF(NEW_ROW), bq_field_get_name(field));
		else
			add_column(sql, NEW_ROW, field, needs_text(field));
	}
	buf_add_text(sql, " ORDER BY ");
}

static void add_order_by(struct buf *sql, const struct merge *m)
{
	for (size_t i = 0; i < m->order_by->count; i++)
		sql_add(sql, NEW_ROW ".%N DESC, ", m->order_by->items[i]);
}

/* One row for each key. Loads keep no order, so every column helps to decide between copies. */
static void add_latest_rows(struct buf *sql, const struct merge *m)
{
	const json_t *fields = m->target->plan.fields;
	const char *cursor = m->batch->staging.cursor, *comma = "";
	json_t *field = cursor ? bq_fields_find(fields, cursor) : NULL;
	size_t i;

	buf_add_text(sql, "SELECT * FROM (\n");
	bq_batch_add_select(sql, m->bq, m->batch, fields);
	if (bq_batch_has_only_keys(m->batch))
		buf_add_text(sql, " AND " NEW_ROW "." DELETED_COLUMN);
	buf_add_text(sql, "\n) AS " NEW_ROW " WHERE TRUE QUALIFY ROW_NUMBER()");
	add_over_key(sql, m);
	add_order_by(sql, m);
	if (bq_field_is_ordered(field))
		sql_add(sql, NEW_ROW ".%N DESC, ", bq_field_get_name(field));
	if (bq_batch_has_deletes(m->batch))
		buf_add_text(sql, NEW_ROW "." DELETED_COLUMN ", ");
	json_array_foreach(fields, i, field) {
		if (!is_written(m, field) || bq_field_is_reserved(field))
			continue;
		buf_add_text(sql, comma);
		add_column(sql, NEW_ROW, field, !bq_field_is_ordered(field));
		buf_add_text(sql, " DESC");
		comma = ", ";
	}
	buf_add_text(sql, ") = 1");
}

static void add_not_older(struct buf *sql, const struct merge *m)
{
	if (m->batch->has_row_version) {
		buf_add_text(sql, "(" OLD_ROW "." ROW_VERSION_COLUMN " IS NULL OR " OLD_ROW
				  "." ROW_VERSION_COLUMN " <= " NEW_ROW "." ROW_VERSION_COLUMN ")");
		return;
	}
	/* Column by column, with NULL the lowest, as in ORDER BY. */
	for (size_t i = 0; i < m->order_by->count; i++) {
		const char *name = m->order_by->items[i];

		sql_add(sql,
			"(" OLD_ROW ".%N < " NEW_ROW ".%N OR (" OLD_ROW ".%N IS NULL AND " NEW_ROW
			".%N IS NOT NULL) OR ",
			name, name, name, name);
		add_equality(sql, name);
		buf_add_text(sql, " AND ");
	}
	buf_add_text(sql, "TRUE");
	for (size_t i = 0; i < m->order_by->count; i++)
		buf_add_char(sql, ')');
}

/* Appends `format` for each column that the batch writes; it may use the name twice. */
static void add_written(struct buf *sql, const struct merge *m, const char *format)
{
	const char *comma = "";
	json_t *field;
	size_t i;

	json_array_foreach(m->target->plan.fields, i, field) {
		if (!is_written(m, field))
			continue;
		buf_add_text(sql, comma);
		sql_add(sql, format, bq_field_get_name(field), bq_field_get_name(field));
		comma = ", ";
	}
}

static void add_all_columns(struct buf *sql, const struct merge *m, const char *row)
{
	json_t *field;
	size_t i;

	json_array_foreach(m->target->plan.fields, i, field)
		sql_add(sql, "%s.%N, ", row, bq_field_get_name(field));
}

static void add_old_and_new(struct buf *sql, const struct merge *m)
{
	buf_add_text(sql, "SELECT ");
	add_all_columns(sql, m, OLD_ROW);
	sql_add(sql,
		"FALSE AS " DELETED_COLUMN ", FALSE AS " IS_NEW " FROM %N AS " OLD_ROW " WHERE ",
		m->target->name.text);
	bq_partitioning_add_match_all(sql, m->target->plan.table, OLD_ROW);
	buf_add_text(sql, "\nUNION ALL SELECT ");
	add_all_columns(sql, m, NEW_ROW);
	sql_add(sql, "%s, TRUE FROM (\n",
		bq_batch_has_deletes(m->batch) ? NEW_ROW "." DELETED_COLUMN : "FALSE");
	add_latest_rows(sql, m);
	buf_add_text(sql, "\n) AS " NEW_ROW);
}

static void add_deletion_time(struct buf *sql, const struct merge *m)
{
	char snapshot[TIME_BUFFER_SIZE];

	sql_add(sql, "TIMESTAMP %L", format_timestamp(snapshot, m->batch->snapshot));
}

/* Among the old and new rows of a key, the latest comes first. */
static void add_latest_first(struct buf *sql, const struct merge *m)
{
	if (m->batch->has_row_version)
		buf_add_text(sql, NEW_ROW "." ROW_VERSION_COLUMN " DESC, ");
	else
		add_order_by(sql, m);
	buf_add_text(sql, NEW_ROW "." IS_NEW " DESC)");
}

static void add_old_value(struct buf *sql, const struct merge *m, const char *name)
{
	sql_add(sql, "FIRST_VALUE(" NEW_ROW ".%N)", name);
	add_over_key(sql, m);
	buf_add_text(sql, NEW_ROW "." IS_NEW ", ");
	add_latest_first(sql, m);
}

/* What the column is to hold if this one of a key's old and new rows survives. */
static void add_final_value(struct buf *sql, const struct merge *m, const json_t *field)
{
	const char *name = bq_field_get_name(field);

	if (!is_written(m, field)) {
		add_old_value(sql, m, name);
	} else if (!m->soft_delete || bq_field_is_reserved(field) ||
		   bq_is_column_excluded(m->batch, field)) {
		sql_add(sql, NEW_ROW ".%N", name);
	} else {
		buf_add_text(sql, "IF(" NEW_ROW "." DELETED_COLUMN ", COALESCE(");
		add_old_value(sql, m, name);
		if (field == m->soft_delete) {
			buf_add_text(sql, ", ");
			add_deletion_time(sql, m);
		}
		sql_add(sql, "), " NEW_ROW ".%N)", name);
	}
}

static void add_final_values(struct buf *sql, const struct merge *m)
{
	json_t *field;
	size_t i;

	json_array_foreach(m->target->plan.fields, i, field) {
		buf_add_text(sql, i ? ", " : "SELECT ");
		add_final_value(sql, m, field);
		sql_add(sql, " AS %N", bq_field_get_name(field));
	}
}

/* How many rows the target has with this key. */
static void add_copies(struct buf *sql, const struct merge *m)
{
	buf_add_text(sql, "COUNTIF(NOT " NEW_ROW "." IS_NEW ")");
	add_over_key(sql, m);
	buf_add_text(sql, NEW_ROW "." IS_NEW ")");
}

void merge_add_rewrite(struct buf *sql, const struct merge *m)
{
	add_final_values(sql, m);
	buf_add_text(sql, " FROM (\n");
	add_old_and_new(sql, m);
	buf_add_text(sql, "\n) AS " NEW_ROW " WHERE TRUE QUALIFY (NOT " NEW_ROW "." DELETED_COLUMN);
	if (m->soft_delete) {
		buf_add_text(sql, " OR 0 < ");
		add_copies(sql, m);
	}
	/* Rows whose key the batch lacks all stay, duplicates too, as they do in a MERGE. */
	buf_add_text(sql, ") AND (NOT MAX(" NEW_ROW "." IS_NEW ")");
	add_over_key(sql, m);
	buf_add_text(sql, NEW_ROW "." IS_NEW " DESC) OR ROW_NUMBER()");
	add_over_key(sql, m);
	add_latest_first(sql, m);
	buf_add_text(sql, " = 1)");
}

/* A MERGE cannot tell a key's copies apart. So the batch's row deletes them all, and a second row,
 * which matches nothing, inserts the latest. */
static void add_latest_and_retained_rows(struct buf *sql, const struct merge *m)
{
	buf_add_text(sql, "SELECT * FROM (\n");
	add_final_values(sql, m);
	buf_add_text(sql, ", " NEW_ROW "." DELETED_COLUMN ", " NEW_ROW "." IS_NEW ", ");
	add_copies(sql, m);
	buf_add_text(sql, " AS " COPIES ", MAX(" NEW_ROW "." IS_NEW " AND NOT " NEW_ROW
			  "." DELETED_COLUMN ")");
	add_over_key(sql, m);
	buf_add_text(sql, NEW_ROW "." IS_NEW " DESC) AND ROW_NUMBER()");
	add_over_key(sql, m);
	add_latest_first(sql, m);
	buf_add_text(sql, " = 1 AS " SURVIVES " FROM (\n");
	add_old_and_new(sql, m);
	buf_add_text(sql, "\n) AS " NEW_ROW ") CROSS JOIN UNNEST([FALSE, TRUE]) AS " INSERTS
			  " WHERE IF(" INSERTS ", " SURVIVES " AND " COPIES " > 1, " IS_NEW ")");
}

static void add_when_duplicated(struct buf *sql, const struct merge *m)
{
	json_t *field;
	size_t i;

	buf_add_text(sql, " AND NOT " NEW_ROW "." INSERTS "\nWHEN MATCHED AND " NEW_ROW "." COPIES
			  " > 1 AND NOT " NEW_ROW "." DELETED_COLUMN " THEN DELETE"
			  "\nWHEN NOT MATCHED AND " NEW_ROW "." INSERTS " THEN INSERT (");
	json_array_foreach(m->target->plan.fields, i, field)
		sql_add(sql, "%s%N", i ? ", " : "", bq_field_get_name(field));
	json_array_foreach(m->target->plan.fields, i, field)
		sql_add(sql, "%s" NEW_ROW ".%N", i ? ", " : ") VALUES (", bq_field_get_name(field));
	buf_add_char(sql, ')');
}

static void add_when_deleted(struct buf *sql, const struct merge *m)
{
	buf_add_text(sql, "\nWHEN MATCHED AND " NEW_ROW "." DELETED_COLUMN " AND ");
	add_not_older(sql, m);
	if (!m->soft_delete) {
		buf_add_text(sql, " THEN DELETE");
		return;
	}
	const char *name = bq_field_get_name(m->soft_delete);
	sql_add(sql, " THEN UPDATE SET %N = COALESCE(" OLD_ROW ".%N, ", name, name);
	add_deletion_time(sql, m);
	buf_add_text(sql, m->batch->has_row_version ? "), " ROW_VERSION_COLUMN " = " NEW_ROW
						      "." ROW_VERSION_COLUMN
						    : ")");
	json_t *field;
	size_t i;
	json_array_foreach(m->target->plan.fields, i, field)
		if (bq_is_column_excluded(m->batch, field))
			sql_add(sql, ", %N = NULL", bq_field_get_name(field));
}

void merge_add_statement(struct buf *sql, const struct merge *m, const char *filter)
{
	bool deletes = bq_batch_has_deletes(m->batch);
	bool collapses = json_get_int(m->batch->receipt->counters, DUPLICATED_COUNTER, 0) > 0;

	sql_add(sql, "MERGE %N AS " OLD_ROW " USING (\n", m->target->name.text);
	(collapses ? add_latest_and_retained_rows : add_latest_rows)(sql, m);
	buf_add_text(sql, "\n) AS " NEW_ROW "\nON ");
	merge_add_same_key(sql, m);
	if (filter)
		sql_add(sql, "\nAND %s", filter);
	if (collapses)
		add_when_duplicated(sql, m);
	if (deletes)
		add_when_deleted(sql, m);
	buf_add_text(sql, "\nWHEN MATCHED AND ");
	add_not_older(sql, m);
	buf_add_text(sql, " THEN UPDATE SET ");
	add_written(sql, m, "%N = " NEW_ROW ".%N");
	sql_add(sql, "\nWHEN NOT MATCHED%s THEN INSERT (",
		deletes ? " AND NOT " NEW_ROW "." DELETED_COLUMN : "");
	add_written(sql, m, "%N");
	buf_add_text(sql, ") VALUES (");
	add_written(sql, m, NEW_ROW ".%N");
	buf_add_char(sql, ')');
}

void merge_add_skipped_rows_query(struct buf *sql, const struct merge *m)
{
	json_t *field;
	size_t i;

	sql_add(sql,
		"SELECT UNIX_MICROS(MAX(" OLD_ROW "." ROW_VERSION_COLUMN ")) FROM %N AS " OLD_ROW
		" JOIN (\n",
		m->target->name.text);
	add_latest_rows(sql, m);
	buf_add_text(sql, "\n) AS " NEW_ROW " ON ");
	merge_add_same_key(sql, m);
	buf_add_text(sql, "\nWHERE ");
	bq_partitioning_add_match_all(sql, m->target->plan.table, OLD_ROW);
	buf_add_text(sql, " AND " OLD_ROW "." ROW_VERSION_COLUMN " > " NEW_ROW
			  "." ROW_VERSION_COLUMN " AND (");
	buf_add_text(sql, bq_batch_has_deletes(m->batch) ? NEW_ROW "." DELETED_COLUMN : "FALSE");
	json_array_foreach(m->target->plan.fields, i, field) {
		if (!is_written(m, field) || bq_field_is_reserved(field))
			continue;
		buf_add_text(sql, " OR ");
		add_column(sql, OLD_ROW, field, true);
		buf_add_text(sql, " != ");
		add_column(sql, NEW_ROW, field, true);
	}
	buf_add_char(sql, ')');
}
