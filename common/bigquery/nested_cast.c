#include "bigquery/nested_cast.h"

#include "base/memory.h"
#include "bigquery/sql.h"

static bool is_readable(const json_t *field)
{
	json_t *member;
	size_t i;

	json_array_foreach(json_get_member(field, "fields"), i, member)
		if (!is_readable(member))
			return false;
	return bq_field_get_type(field) != BQ_UNKNOWN_TYPE &&
	       bq_field_get_type(field) != BQ_GEOGRAPHY && bq_field_get_type(field) != BQ_RANGE;
}

bool bq_nested_cast_exists(const json_t *field)
{
	return (bq_field_is_repeated(field) || bq_field_get_type(field) == BQ_STRUCT) &&
	       is_readable(field);
}

static void add_value(struct buf *sql, const char *json, const json_t *field, int depth);

static void add_record(struct buf *sql, const char *json, const json_t *field, int depth)
{
	json_t *member;
	size_t i;

	sql_add(sql, "IF(STARTS_WITH(JSON_QUERY(%s, '$'), '{'), STRUCT(", json);
	json_array_foreach(json_get_member(field, "fields"), i, member) {
		char *path = xasprintf("$.\"%s\"", bq_field_get_name(member));
		struct buf inner = {0};

		sql_add(&inner, "JSON_QUERY(%s, %L)", json, path);
		buf_add_text(sql, i ? ", " : "");
		add_value(sql, buf_get_text(&inner), member, depth);
		sql_add(sql, " AS %N", bq_field_get_name(member));
		buf_release(&inner);
		free(path);
	}
	buf_add_text(sql, "), NULL)");
}

static void add_element(struct buf *sql, const char *json, const json_t *field, int depth)
{
	if (bq_field_get_type(field) == BQ_STRUCT)
		add_record(sql, json, field, depth);
	else if (bq_field_get_type(field) == BQ_JSON)
		sql_add(sql, "PARSE_JSON(%s, wide_number_mode => 'round')", json);
	else if (bq_field_get_type(field) == BQ_BYTES)
		sql_add(sql, "FROM_BASE64(JSON_VALUE(%s, '$'))", json);
	else
		sql_add(sql, "CAST(JSON_VALUE(%s, '$') AS %s)", json,
			bq_field_get_type_name(field));
}

static void add_value(struct buf *sql, const char *json, const json_t *field, int depth)
{
	if (!bq_field_is_repeated(field)) {
		add_element(sql, json, field, depth);
		return;
	}
	char *item = xasprintf("_diffsync_item%d", depth);
	buf_add_text(sql, "ARRAY(SELECT ");
	add_element(sql, item, field, depth + 1);
	sql_add(sql,
		" FROM UNNEST(JSON_QUERY_ARRAY(%s, '$')) AS %s WITH OFFSET AS %s_at ORDER BY %s_at)",
		json, item, item, item);
	free(item);
}

void bq_nested_cast_add(struct buf *sql, const char *json, const json_t *field)
{
	add_value(sql, json, field, 0);
}
