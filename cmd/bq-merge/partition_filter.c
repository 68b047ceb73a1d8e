#include "partition_filter.h"

#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "protocol/column_name.h"

/* With more partitions than this the filter would be long, and the saving small. */
#define MAX_RANGES 1000

static bool is_in_key(const struct merge *m, const char *column)
{
	json_t *name;
	size_t i;

	json_array_foreach(m->batch->key, i, name)
		if (column_names_are_equal(json_string_value(name), column))
			return true;
	return false;
}

/* Only the key and the partitioning column, so that the look-up bills for no others. */
static void add_batch(struct buf *sql, const struct merge *m, const char *column)
{
	json_t *fields = json_array(), *field;
	size_t i;

	json_array_foreach(m->target->plan.fields, i, field)
		if (is_in_key(m, bq_field_get_name(field)) ||
		    column_names_are_equal(bq_field_get_name(field), column))
			json_array_append(fields, field);
	buf_add_char(sql, '(');
	bq_batch_add_select(sql, m->bq, m->batch, fields);
	buf_add_text(sql, ") AS " NEW_ROW);
	json_decref(fields);
}

/* The lowest and the highest value that matter in each partition. */
static void add_range_query(struct buf *sql, const struct merge *m)
{
	const json_t *table = m->target->plan.table;
	const char *column = bq_partitioning_get_column(table);
	bool is_ingestion = strcmp(column, INGESTION_TIME) == 0;

	buf_add_text(sql, "SELECT CAST(MIN(v) AS STRING), CAST(MAX(v) AS STRING) FROM (\n");
	if (!is_ingestion) {
		sql_add(sql, "SELECT " NEW_ROW ".%N AS v FROM ", column);
		add_batch(sql, m, column);
	}
	/* A row cannot leave its partition if that follows from its key. */
	if (!is_in_key(m, column)) {
		sql_add(sql, "%sSELECT " OLD_ROW ".%N AS v FROM %N AS " OLD_ROW " JOIN ",
			is_ingestion ? "" : "\nUNION ALL ", column, m->target->name.text);
		add_batch(sql, m, column);
		buf_add_text(sql, " ON ");
		merge_add_same_key(sql, m);
		buf_add_text(sql, " WHERE ");
		bq_partitioning_add_match_all(sql, table, OLD_ROW);
	}
	buf_add_text(sql, "\n) GROUP BY ");
	bq_partitioning_add_bucket(sql, table, "v");
	buf_printf(sql, " ORDER BY 1 LIMIT %d", MAX_RANGES + 1);
}

static void add_constant(struct buf *filter, const char *type, const char *text)
{
	if (strcmp(type, "INT64") == 0)
		buf_printf(filter, "%lld", strtoll(text, NULL, 10));
	else
		sql_add(filter, "%s %L", type, text);
}

static void add_ranges(struct buf *filter, const json_t *table, const json_t *reply)
{
	const char *column = bq_partitioning_get_column(table);
	size_t count = json_array_size(json_get_member(reply, "rows"));

	/* With no partition to read, any one will do for a table that requires a filter. */
	for (size_t i = 0; i < count || i == 0; i++) {
		const char *lowest = bq_query_get_value(reply, i, 0),
			   *highest = bq_query_get_value(reply, i, 1);

		sql_add(filter, "%s" OLD_ROW ".%N ", i ? " OR " : "(", column);
		if (!lowest || !highest) {
			buf_add_text(filter, "IS NULL");
			continue;
		}
		buf_add_text(filter, "BETWEEN ");
		add_constant(filter, bq_partitioning_get_type_name(table), lowest);
		buf_add_text(filter, " AND ");
		add_constant(filter, bq_partitioning_get_type_name(table), highest);
	}
	buf_add_char(filter, ')');
}

int partition_filter_add(struct buf *filter, struct bq *bq, const struct merge *m,
			 struct error *err)
{
	const json_t *table = m->target->plan.table;
	struct buf sql = {0};
	json_t *reply = NULL;
	int rc = 0;

	if (!bq->dry_run && m->target->table.row_count > 0) {
		add_range_query(&sql, m);
		rc = bq_query_run(bq, buf_get_text(&sql), &reply, err);
	}
	if (reply && !json_get_member(reply, "pageToken") &&
	    json_array_size(json_get_member(reply, "rows")) <= MAX_RANGES)
		add_ranges(filter, table, reply);
	else
		bq_partitioning_add_match_all(filter, table, OLD_ROW);
	json_decref(reply);
	buf_release(&sql);
	return rc < 0 ? error_wrap(err, "cannot find the partitions to change") : 0;
}
