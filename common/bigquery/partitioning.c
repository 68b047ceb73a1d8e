#include "bigquery/partitioning.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/number.h"
#include "bigquery/sql.h"
#include "protocol/column_name.h"

#include <inttypes.h>
#include <strings.h>

#define MAX_CLUSTERING_COLUMNS 4

static const struct unit {
	const char *name, *example;
} units[] = {{"HOUR", "2024013112"}, {"DAY", "20240131"}, {"MONTH", "202401"}, {"YEAR", "2024"}};

struct range {
	int64_t start, end, interval;
};

static const struct unit *find_unit(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_LENGTH(units); i++)
		if (strcasecmp(name, units[i].name) == 0)
			return &units[i];
	return NULL;
}

static const struct unit *get_time_unit(const json_t *table)
{
	return find_unit(json_get_text(table, "timePartitioning.type"));
}

static struct range get_range(const json_t *table)
{
	const json_t *range = json_get_member(table, "rangePartitioning.range");

	return (struct range){json_get_int(range, "start", 0), json_get_int(range, "end", 0),
			      json_get_int(range, "interval", 1)};
}

/* Cuts the last ":NUMBER" off `text`. */
static bool parse_trailing_number(char *text, json_t *range, const char *name)
{
	char *colon = strrchr(text, ':');
	int64_t number;

	if (!colon || !parse_int64(colon + 1, strlen(colon + 1), &number))
		return false;
	*colon = '\0';
	return json_object_set_new(range, name, json_sprintf("%" PRId64, number)) == 0;
}

static bool parse_range(json_t *table, char *text)
{
	json_t *range = json_object();
	bool is_complete = parse_trailing_number(text, range, "interval") &&
			   parse_trailing_number(text, range, "end") &&
			   parse_trailing_number(text, range, "start");

	json_object_set_new(table, "rangePartitioning",
			    json_pack("{ss so}", "field", text, "range", range));
	struct range r = get_range(table);
	return is_complete && r.start < r.end && r.interval > 0;
}

int bq_partitioning_parse(json_t *table, const char *partition_by, struct error *err)
{
	char *column = xstrdup(partition_by), *colon = strrchr(column, ':');
	const struct unit *unit = find_unit(colon ? colon + 1 : "day");
	bool understood = unit || parse_range(table, column);

	if (unit && colon)
		*colon = '\0';
	if (unit)
		json_object_set_new(table, "timePartitioning",
				    json_pack("{ss ss*}", "type", unit->name, "field",
					      strcasecmp(column, INGESTION_TIME) ? column : NULL));
	free(column);
	if (understood)
		return 0;
	return error_set(err, ERR_USAGE,
			 "--partition-by takes COL[:hour|day|month|year] or "
			 "COL:START:END:INTERVAL, not '%s'",
			 partition_by);
}

const char *bq_partitioning_get_column(const json_t *table)
{
	const char *column = json_get_text(table, "timePartitioning.field");

	if (!get_time_unit(table))
		return json_get_text(table, "rangePartitioning.field");
	return column ? column : INGESTION_TIME;
}

/* NULL for INGESTION_TIME, which is a TIMESTAMP. */
static const json_t *find_partition_field(const json_t *table)
{
	return bq_fields_find(json_get_member(table, "schema.fields"),
			      bq_partitioning_get_column(table));
}

const char *bq_partitioning_get_type_name(const json_t *table)
{
	const json_t *field = find_partition_field(table);

	return field ? bq_field_get_type_name(field) : "TIMESTAMP";
}

static bool is_partitioned_by(const json_t *table, enum bq_type type)
{
	const json_t *field = find_partition_field(table);

	return (field ? bq_field_get_type(field) : BQ_TIMESTAMP) == type;
}

/* To free. */
static char *describe_partitioning(const json_t *table)
{
	const char *column = bq_partitioning_get_column(table);
	struct range r = get_range(table);

	if (!column)
		return xstrdup("not partitioned");
	if (get_time_unit(table))
		return xasprintf("partitioned by %s:%s", column, get_time_unit(table)->name);
	return xasprintf("partitioned by %s:%" PRId64 ":%" PRId64 ":%" PRId64, column, r.start,
			 r.end, r.interval);
}

int bq_partitioning_check_match(const json_t *existing, const json_t *requested, struct error *err)
{
	char *is = describe_partitioning(existing), *should_be = describe_partitioning(requested);
	int rc = 0;

	if (bq_partitioning_get_column(requested) && !column_names_are_equal(is, should_be)) {
		error_set(err, ERR_FAILED, "the table is %s, and cannot become %s", is, should_be);
		rc = error_add_hint(err,
				    "leave out --partition-by, or load a table of another name");
	}
	free(is);
	free(should_be);
	return rc;
}

int bq_partitioning_check_column(const json_t *table, struct error *err)
{
	const char *column = bq_partitioning_get_column(table);

	if (!column || strcmp(column, INGESTION_TIME) == 0)
		return 0;
	const json_t *field = bq_fields_find(json_get_member(table, "schema.fields"), column);
	const struct unit *unit = get_time_unit(table);
	if (!field)
		return error_set(err, ERR_USAGE, "--partition-by: there is no column '%s'", column);
	if (!unit ? bq_field_has_type(field, BQ_INT64)
		  : bq_field_has_type(field, BQ_TIMESTAMP) ||
			    bq_field_has_type(field, BQ_DATETIME) ||
			    (bq_field_has_type(field, BQ_DATE) && unit != find_unit("hour")))
		return 0;
	error_set(err, ERR_USAGE, "--partition-by does not suit '%s', which is %s", column,
		  bq_field_get_type_name(field));
	return error_add_hint(err,
			      "give a time as COL[:hour|day|month|year] (a DATE has no hours), or "
			      "an INT64 as COL:START:END:INTERVAL");
}

static bool can_cluster(const json_t *field)
{
	const char *collation = json_get_text(field, "collation");

	if (collation && *collation)
		return false;
	return bq_field_is_ordered(field) && !bq_field_has_type(field, BQ_FLOAT64) &&
	       !bq_field_has_type(field, BQ_BYTES) && !bq_field_has_type(field, BQ_TIME) &&
	       !bq_field_has_type(field, BQ_INTERVAL);
}

int bq_partitioning_apply_defaults(json_t *table, const json_t *key, struct error *err)
{
	const json_t *asked = json_get_member(table, "clustering.fields"),
		     *names = asked ? asked : key;
	json_t *chosen = json_array(), *name;
	size_t i;
	int rc = bq_partitioning_check_column(table, err);

	json_array_foreach(names, i, name) {
		const char *text = json_string_value(name);
		json_t *field =
			bq_fields_find(json_get_member(table, "schema.fields"), text ? text : "");

		if (can_cluster(field) && json_array_size(chosen) < MAX_CLUSTERING_COLUMNS) {
			json_array_append(chosen, json_get_member(field, "name"));
		} else if (asked && rc == 0) {
			error_set(err, ERR_USAGE, "cannot cluster by '%s'", text);
			rc = error_add_hint(err,
					    "--cluster-by takes up to four of the table's columns, "
					    "none of them FLOAT64, BYTES, TIME, JSON or collated");
		}
	}
	json_object_del(table, "clustering");
	if (json_array_size(chosen))
		json_object_set_new(table, "clustering", json_pack("{sO}", "fields", chosen));
	json_decref(chosen);
	return rc;
}

void bq_clustering_remove_invalid_columns(json_t *table)
{
	json_t *names = json_get_member(table, "clustering.fields");

	for (size_t i = json_array_size(names); i-- > 0;)
		if (!can_cluster(bq_fields_find(json_get_member(table, "schema.fields"),
						json_string_value(json_array_get(names, i)))))
			json_array_remove(names, i);
	if (!json_array_size(names))
		json_object_del(table, "clustering");
}

void bq_clustering_disable_default_collation(json_t *table)
{
	json_t *name;
	size_t i;

	json_array_foreach(json_get_member(table, "clustering.fields"), i, name) {
		json_t *field = bq_fields_find(json_get_member(table, "schema.fields"),
					       json_string_value(name));

		if (bq_field_has_type(field, BQ_STRING))
			json_object_set_new(field, "collation", json_string(""));
	}
}

void bq_partitioning_add_bucket(struct buf *sql, const json_t *table, const char *value)
{
	struct range r = get_range(table);

	if (get_time_unit(table))
		sql_add(sql, "%s_TRUNC(%s, %s%s)", bq_partitioning_get_type_name(table), value,
			get_time_unit(table)->name,
			is_partitioned_by(table, BQ_TIMESTAMP) ? ", 'UTC'" : "");
	else /* values beyond the range share a partition, but not a bucket with the other end */
		buf_printf(sql,
			   "CASE WHEN %s < %" PRId64 " THEN -1 WHEN %s >= %" PRId64 " THEN -2 "
			   "ELSE DIV(%s - (%" PRId64 "), %" PRId64 ") END",
			   value, r.start, value, r.end, value, r.start, r.interval);
}

void bq_partitioning_add_match_all(struct buf *sql, const json_t *table, const char *row)
{
	const char *column = bq_partitioning_get_column(table);

	if (column)
		sql_add(sql, "(%s.%N IS NULL OR %s.%N IS NOT NULL)", row, column, row, column);
	else
		buf_add_text(sql, "TRUE");
}

static bool add_range_test(struct buf *sql, const json_t *table, const char *value,
			   const char *partition)
{
	struct range r = get_range(table);
	int64_t first;

	if (!parse_int64(partition, strlen(partition), &first) || first < r.start ||
	    first >= r.end || ((uint64_t)first - (uint64_t)r.start) % (uint64_t)r.interval)
		return false;
	bool is_last = (uint64_t)r.end - (uint64_t)first < (uint64_t)r.interval;
	buf_printf(sql, "%s >= %" PRId64 " AND %s < %" PRId64, value, first, value,
		   is_last ? r.end : first + r.interval);
	return true;
}

static bool add_time_test(struct buf *sql, const json_t *table, const char *value,
			  const char *partition)
{
	char digits[] = "0000010100", text[TIME_BUFFER_SIZE];
	size_t length = strlen(get_time_unit(table)->example);
	int64_t start;

	if (strlen(partition) != length)
		return false;
	memcpy(digits, partition, length);
	snprintf(text, sizeof(text), "%.4s-%.2s-%.2s %.2s:00:00", digits, digits + 4, digits + 6,
		 digits + 8);
	if (!parse_instant(text, &start))
		return false;
	/* Partitions follow UTC, whatever the project's default zone. */
	if (is_partitioned_by(table, BQ_TIMESTAMP)) {
		sql_add(sql,
			"%s >= TIMESTAMP(DATETIME %L, 'UTC') AND "
			"%s < TIMESTAMP(DATETIME_ADD(DATETIME %L, INTERVAL 1 %s), 'UTC')",
			value, text, value, text, get_time_unit(table)->name);
		return true;
	}
	if (is_partitioned_by(table, BQ_DATE))
		text[strcspn(text, " ")] = '\0';
	bq_partitioning_add_bucket(sql, table, value);
	sql_add(sql, " = %s %L", bq_partitioning_get_type_name(table), text);
	return true;
}

int bq_partitioning_add_predicate(struct buf *sql, const json_t *table, const char *row,
				  const char *partition, struct error *err)
{
	const struct unit *unit = get_time_unit(table);
	struct buf value = {0};

	if (!bq_partitioning_get_column(table)) {
		error_set(err, ERR_USAGE,
			  "there is no partition '%s': the table is not partitioned", partition);
		return error_add_hint(err,
				      "leave out the '$', or create the table with --partition-by");
	}
	sql_add(&value, "%s.%N", row, bq_partitioning_get_column(table));
	bool named = unit ? add_time_test(sql, table, buf_get_text(&value), partition)
			  : add_range_test(sql, table, buf_get_text(&value), partition);
	buf_release(&value);
	if (named)
		return 0;
	error_set(err, ERR_USAGE, "the table has no partition '%s'", partition);
	return error_add_hint(err, "the table's partitions are named %s %s",
			      unit ? "like" : "by their", unit ? unit->example : "first value");
}
