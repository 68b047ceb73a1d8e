#include "canonical_sql.h"

#include "base/memory.h"
#include "bigquery/cast.h"
#include "bigquery/sql.h"
#include "diff/canonical_json.h"
#include "diff/canonical_nested.h"

#define STRING_PATTERN "\"(?:[^\"\\\\]|\\\\.)*\""
/* A scalar or an opening bracket, with its member name if it has one; or a closing bracket. */
#define TOKEN_PATTERN                                                                              \
	"(?:" STRING_PATTERN "\\s*:\\s*)?(?:" STRING_PATTERN "|[\\[{]|[^\\s,\\]}]+)|[\\]}]"
#define SIBLINGS " OVER (PARTITION BY depth ORDER BY token_index)"
#define MICROS(datetime) "CAST(UNIX_MICROS(TIMESTAMP(" datetime ", 'UTC')) AS STRING)"

/* Each %s is the value. A float's plain cast is documented only as approximate, and that of a
 * time depends on the project's default zone, so neither is used. */
static const struct {
	const char *type;
	enum type_kind kind;
	const char *sql;
} type_encodings[] = {
	{"BOOL", TYPE_BOOL, "CAST(%s AS STRING)"},
	{"INT64", TYPE_INT64, "CAST(%s AS STRING)"},
	{"FLOAT64", TYPE_FLOAT64,
	 "CASE WHEN %s = 0 THEN '0' WHEN IS_NAN(%s) THEN 'nan' ELSE FORMAT(%L, %s) END"},
	{"NUMERIC", TYPE_DECIMAL, "CAST(%s AS STRING)"},
	{"BIGNUMERIC", TYPE_DECIMAL, "CAST(%s AS STRING)"},
	{"STRING", TYPE_STRING, "CAST(BYTE_LENGTH(%s) AS STRING), ':', %s"},
	{"BYTES", TYPE_BYTES, "TO_BASE64(%s)"},
	{"DATE", TYPE_DATE, "CAST(UNIX_DATE(%s) AS STRING)"},
	{"TIME", TYPE_TIME, MICROS("DATETIME(DATE '1970-01-01', %s)")},
	{"DATETIME", TYPE_DATETIME, MICROS("%s")},
	{"TIMESTAMP", TYPE_TIMESTAMP, "CAST(UNIX_MICROS(%s) AS STRING)"},
};

/* Sets `to` from the type of `field`, or of its elements. */
static bool find_kind(struct canonical_column *column, const json_t *field)
{
	const char *type = bq_field_get_type_name(field);

	for (size_t i = 0; i < ARRAY_LENGTH(type_encodings); i++) {
		if (strcmp(type, type_encodings[i].type) == 0) {
			column->to = type_encodings[i].kind;
			return true;
		}
	}
	return false;
}

/* A cast rounds to the scale of the type, and the assignment to that of the column. */
static void set_rounding(struct canonical_column *column, const json_t *field)
{
	if (column->to == TYPE_DECIMAL)
		column->cast_scale =
			bq_field_get_type(field) == BQ_NUMERIC ? 9 : DECIMAL_UNCONSTRAINED_DIGITS;
	column->scale = column->cast_scale;
	if (json_get_int(field, "precision", 0) > 0)
		column->scale = (int)json_get_int(field, "scale", 0);
	column->rounds_half_even = json_has_text(field, "roundingMode", "ROUND_HALF_EVEN");
}

static bool init_member_column(struct canonical_column *column, const json_t *field)
{
	*column =
		(struct canonical_column){.from.kind = TYPE_STRING, .scale = -1, .is_member = true};
	if (!find_kind(column, field))
		return false;
	if (column->to == TYPE_DECIMAL)
		set_rounding(column, field);
	return true;
}

static bool init_node(struct nested_column *column, const json_t *field)
{
	const json_t *members = json_get_member(field, "fields"), *member;
	size_t i;

	column->name = bq_field_get_name(field);
	column->is_repeated = bq_field_is_repeated(field);
	if (bq_field_get_type(field) == BQ_JSON) {
		column->shape = SHAPE_JSON;
		return true;
	}
	if (bq_field_get_type(field) != BQ_STRUCT)
		return init_member_column(&column->scalar, field);
	column->shape = SHAPE_RECORD;
	column->member_count = json_array_size(members);
	column->members = xcalloc(column->member_count + 1, sizeof(*column->members));
	column->member_indexes = json_object();
	json_array_foreach(members, i, member) {
		if (!init_node(&column->members[i], member))
			return false;
		json_object_set_new(column->member_indexes, column->members[i].name,
				    json_integer((json_int_t)i));
	}
	return true;
}

static struct nested_column *nested_column_new(const json_t *field)
{
	struct nested_column *column = xcalloc(1, sizeof(*column));

	if (init_node(column, field))
		return column;
	nested_column_free(column);
	return NULL;
}

/* Which inferred values the merge stores as JSON strings, and does not parse as JSON text. */
static void set_json_quoting(struct canonical_column *column, enum inference inference)
{
	if (inference == INFERRED_MIXED)
		column->is_json_text = text_resembles_json;
	else if (inference != INFERRED_NONE)
		column->quotes_text =
			column->from.kind == TYPE_STRING || column->from.kind == TYPE_BYTES;
}

bool canonical_column_init(struct canonical_column *column, const struct schema *schema,
			   size_t index, const json_t *staged, const json_t *field, bool rounds)
{
	const json_t *to = field ? field : staged;
	unsigned needs = bq_cast_get_requirements(staged, to);
	struct digits capacity, value;

	*column = (struct canonical_column){
		.index = index,
		.from = schema->columns[index].type,
		.name = schema->columns[index].name,
		.target_name = field ? bq_field_get_name(field) : NULL,
		.is_repeated = field && bq_field_is_repeated(field),
		.trims = bq_field_get_digits(staged, &value),
		.scale = -1,
		.parses = bq_cast_parses_text(staged, to) ||
			  bq_field_get_inference(staged) == INFERRED_NULL,
		.truncates = rounds,
	};
	if (needs & CAST_IMPOSSIBLE)
		return false;
	if (bq_field_is_repeated(to) || !find_kind(column, to)) {
		column->to = TYPE_JSON;
		if (field && bq_field_has_type(field, BQ_JSON))
			set_json_quoting(column, bq_field_get_inference(staged));
		column->nested = nested_column_new(to);
		column->is_absent =
			!column->nested && bq_field_get_inference(staged) == INFERRED_NULL;
		return column->nested || column->is_absent;
	}
	bool is_float = column->from.kind == TYPE_FLOAT64;
	if ((is_float || (rounds && column->trims && needs & CAST_LOSSY)) &&
	    bq_field_get_digits(to, &capacity))
		set_rounding(column, to);
	column->reads_float = is_float && column->to == TYPE_STRING;
	if (column->reads_float)
		column->to = TYPE_FLOAT64;
	return true;
}

static void add_scalar_sql(const struct canonical_column *column, struct buf *sql,
			   const char *value)
{
	size_t i = 0;

	while (type_encodings[i].kind != column->to)
		i++;
	buf_add_text(sql, "IFNULL(CONCAT(");
	sql_add(sql, type_encodings[i].sql, value, value, "%.16e", value);
	sql_add(sql, "%s), '" CANONICAL_NULL "')", column->to == TYPE_STRING ? "" : ", ','");
}

/* Text that is no number differs from every float, and from NULL. */
static void add_float_text_sql(const struct canonical_column *column, struct buf *sql,
			       const char *value)
{
	struct buf number = {0};

	sql_add(&number, "SAFE_CAST(%s AS FLOAT64)", value);
	sql_add(sql, "IF(%s IS NOT NULL AND %s IS NULL, ',', ", value, buf_get_text(&number));
	add_scalar_sql(column, sql, buf_get_text(&number));
	buf_add_char(sql, ')');
	buf_release(&number);
}

/* A row for each token. `nesting` is 1 for an opening bracket, -1 for a closing one, or else 0. */
static void add_tokens_query(struct buf *sql, const char *value)
{
	sql_add(sql,
		"SELECT token_index, REGEXP_EXTRACT(token, r'^(%s)\\s*:') AS name, "
		"REGEXP_REPLACE(token, r'^%s\\s*:\\s*', '') AS text, "
		"CASE WHEN token IN (']', '}') THEN -1 WHEN SUBSTR(token, -1) IN ('[', '{') THEN 1 "
		"ELSE 0 END AS nesting FROM UNNEST(REGEXP_EXTRACT_ALL(TO_JSON_STRING(%s), r'%s')) "
		"AS token WITH OFFSET AS token_index",
		STRING_PATTERN, STRING_PATTERN, value, TOKEN_PATTERN);
}

/* Adds `step`. A closing bracket has the step of its opening bracket, so that the two cancel. */
static void add_steps_query(struct buf *sql, const char *value)
{
	buf_printf(
		sql,
		"SELECT *, CAST(CONCAT('0x', SUBSTR(TO_HEX(SHA1(CONCAT(CAST(depth AS STRING), "
		"':', IFNULL(JSON_VALUE(label, '$'), CAST(ordinal - MAX(IF(is_first, ordinal, 1))" SIBLINGS
		" AS STRING))))), 1, %d)) AS INT64) AS step FROM (\n"
		"SELECT *, COUNTIF(nesting >= 0)" SIBLINGS " AS ordinal, "
		"IF(nesting < 0, LAG(name)" SIBLINGS ", name) AS label FROM (\n"
		"SELECT *, SUM(nesting) OVER (ORDER BY token_index) - IF(nesting = 1, 1, 0) AS depth, "
		"nesting >= 0 AND LAG(nesting) OVER (ORDER BY token_index) = 1 AS is_first FROM (\n",
		STEP_HEX_DIGITS);
	add_tokens_query(sql, value);
	buf_add_text(sql, ")))");
}

static void add_json_hash_sql(struct buf *sql, const char *value)
{
	buf_printf(
		sql,
		"IF(%s IS NULL, NULL, (SELECT CAST(BIT_XOR(CAST(CONCAT('0x', SUBSTR(TO_HEX(SHA1("
		"CONCAT(CAST(path AS STRING), ':', CASE "
		"WHEN STARTS_WITH(text, '\"') THEN CONCAT('\"', JSON_VALUE(text, '$')) "
		"WHEN number IS NULL THEN text WHEN number = 0 THEN '0' "
		"WHEN ABS(number) BETWEEN 9007199254740992.0 AND 18446744073709551616.0 "
		"THEN CAST(SAFE_CAST(text AS NUMERIC) AS STRING) ELSE FORMAT('%%.16e', number) END"
		"))), 1, %d)) AS INT64)) AS STRING) FROM (\n"
		"SELECT nesting, text, SAFE_CAST(text AS FLOAT64) AS number, "
		"SUM(nesting * step) OVER (ORDER BY token_index) + IF(nesting = 0, step, 0) AS path "
		"FROM (\n",
		value, NODE_HEX_DIGITS);
	add_steps_query(sql, value);
	buf_add_text(sql, ")) WHERE nesting >= 0))");
}

static void add_node_sql(const struct nested_column *column, struct buf *sql, const char *value,
			 int depth);

static void add_element_sql(const struct nested_column *column, struct buf *sql, const char *value,
			    int depth)
{
	if (column->shape == SHAPE_SCALAR) {
		add_scalar_sql(&column->scalar, sql, value);
		return;
	}
	if (column->shape == SHAPE_JSON) {
		buf_add_text(sql, "IFNULL(CONCAT(");
		add_json_hash_sql(sql, value);
		buf_add_text(sql, ", ','), '" CANONICAL_NULL "')");
		return;
	}
	sql_add(sql, "IF(%s IS NULL, '" CANONICAL_NULL "', CONCAT('{'", value);
	for (size_t i = 0; i < column->member_count; i++) {
		struct buf member = {0};

		sql_add(&member, "%s.%N", value, column->members[i].name);
		buf_add_text(sql, ", ");
		add_node_sql(&column->members[i], sql, buf_get_text(&member), depth);
		buf_release(&member);
	}
	buf_add_text(sql, "))");
}

static void add_node_sql(const struct nested_column *column, struct buf *sql, const char *value,
			 int depth)
{
	if (!column->is_repeated) {
		add_element_sql(column, sql, value, depth);
		return;
	}
	char *item = xasprintf("_diffsync_item%d", depth);
	buf_add_text(sql, "CONCAT('[', ARRAY_TO_STRING(ARRAY(SELECT ");
	add_element_sql(column, sql, item, depth + 1);
	sql_add(sql, " FROM UNNEST(%s) AS %s WITH OFFSET AS %s_at ORDER BY %s_at), ''), ']')",
		value, item, item, item);
	free(item);
}

static void add_nested_sql(const struct nested_column *column, struct buf *sql, const char *value)
{
	if (nested_column_is_single_json(column)) {
		add_node_sql(column, sql, value, 0);
		return;
	}
	buf_add_text(sql, "CONCAT(SUBSTR(TO_HEX(SHA1(");
	add_node_sql(column, sql, value, 0);
	buf_add_text(sql, ")), 1, 16), ',')");
}

void canonical_add_has_value_sql(const struct canonical_column *column, struct buf *sql)
{
	/* BigQuery stores a NULL array as an empty one. */
	sql_add(sql,
		column->is_repeated ? "ARRAY_LENGTH(" OLD_ROW ".%N) > 0"
				    : OLD_ROW ".%N IS NOT NULL",
		column->target_name);
}

void canonical_add_value_sql(const struct canonical_column *column, struct buf *sql)
{
	struct buf name = {0};

	if (!column->target_name) {
		buf_add_text(sql, "'" CANONICAL_NULL "'");
		return;
	}
	sql_add(&name, OLD_ROW ".%N", column->target_name);
	if (column->is_absent) {
		buf_add_text(sql, "IF(");
		canonical_add_has_value_sql(column, sql);
		buf_add_text(sql, ", ',', '" CANONICAL_NULL "')");
	} else if (column->nested) {
		add_nested_sql(column->nested, sql, buf_get_text(&name));
	} else if (column->reads_float) {
		add_float_text_sql(column, sql, buf_get_text(&name));
	} else {
		add_scalar_sql(column, sql, buf_get_text(&name));
	}
	buf_release(&name);
}
