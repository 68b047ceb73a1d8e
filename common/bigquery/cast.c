#include "bigquery/cast.h"

#include "bigquery/nested_cast.h"
#include "bigquery/sql.h"
#include "bigquery/text_cast.h"
#include "format/json/json_text.h"

/* In SQL here, @ stands for the value, # for the zone and $ for the type to convert to.
 * A project can set its own default zone, so none is left unsaid. */
#define CAST_TEMPLATE "CAST(@ AS $)"
#define SAFE_CAST_TEMPLATE "SAFE_CAST(@ AS $)"

static const struct rule {
	enum bq_type from, to;
	unsigned needs;
	const char *sql;
	const char *safe_sql; /* gives NULL where `sql` fails; only for casts that can fail */
} rules[] = {
	{BQ_BOOL, BQ_INT64, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_BOOL, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_INT64, BQ_BOOL, CAST_LOSSY, CAST_TEMPLATE, NULL},
	{BQ_INT64, BQ_FLOAT64, CAST_LOSSY, CAST_TEMPLATE, NULL},
	{BQ_INT64, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_NUMERIC, BQ_FLOAT64, CAST_LOSSY, CAST_TEMPLATE, NULL},
	{BQ_NUMERIC, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_BIGNUMERIC, BQ_FLOAT64, CAST_LOSSY, CAST_TEMPLATE, NULL},
	{BQ_BIGNUMERIC, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_FLOAT64, BQ_INT64, CAST_LOSSY, CAST_TEMPLATE, SAFE_CAST_TEMPLATE},
	{BQ_FLOAT64, BQ_NUMERIC, CAST_LOSSY, CAST_TEMPLATE, SAFE_CAST_TEMPLATE},
	{BQ_FLOAT64, BQ_BIGNUMERIC, CAST_LOSSY, CAST_TEMPLATE, SAFE_CAST_TEMPLATE},
	{BQ_FLOAT64, BQ_STRING, CAST_LOSSY, CAST_TEMPLATE, NULL},
	{BQ_STRING, BQ_FLOAT64, CAST_LOSSY, CAST_TEMPLATE,
	 SAFE_CAST_TEMPLATE}, /* a decimal too wide for BIGNUMERIC */
	{BQ_BYTES, BQ_STRING, CAST_EXACT, "TO_BASE64(@)", NULL},
	{BQ_DATE, BQ_DATETIME, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_DATE, BQ_TIMESTAMP, CAST_ZONE, "TIMESTAMP(@, #)", NULL},
	{BQ_DATE, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_TIME, BQ_TIMESTAMP, CAST_ZONE, "TIMESTAMP(DATETIME(DATE '1970-01-01', @), #)", NULL},
	{BQ_TIME, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_DATETIME, BQ_DATE, CAST_LOSSY, CAST_TEMPLATE, NULL},
	{BQ_DATETIME, BQ_TIMESTAMP, CAST_ZONE, "TIMESTAMP(@, #)", NULL},
	{BQ_DATETIME, BQ_STRING, CAST_EXACT, CAST_TEMPLATE, NULL},
	{BQ_TIMESTAMP, BQ_DATE, CAST_ZONE | CAST_LOSSY, "DATE(@, #)", NULL},
	{BQ_TIMESTAMP, BQ_DATETIME, CAST_ZONE, "DATETIME(@, #)", NULL},
	{BQ_TIMESTAMP, BQ_STRING, CAST_EXACT, "STRING(@, 'UTC')", NULL},
};

static const struct rule impossible = {.needs = CAST_IMPOSSIBLE, .sql = CAST_TEMPLATE};
static const struct rule exact_json = {.sql = "PARSE_JSON(@)", .safe_sql = "SAFE.PARSE_JSON(@)"};
static const struct rule rounded_json = {
	.sql = "PARSE_JSON(@, wide_number_mode => 'round')",
	.safe_sql = "SAFE.PARSE_JSON(@, wide_number_mode => 'round')",
};

enum inference bq_field_get_inference(const json_t *field)
{
	return inference_parse(json_get_text(field, FIELD_INFERENCE));
}

bool text_resembles_json(const char *text, size_t length)
{
	if (length == 0)
		return false;
	if (*text == '[' || *text == '{')
		return text[length - 1] == (*text == '[' ? ']' : '}');
	return (length == 4 && !memcmp(text, "true", 4)) ||
	       (length == 5 && !memcmp(text, "false", 5)) ||
	       json_measure_number(text, length) == length;
}

bool bq_cast_parses_text(const json_t *from, const json_t *to)
{
	return bq_field_get_inference(from) >= INFERRED_STRING && bq_text_cast_exists(to);
}

bool bq_cast_merges_json_types(const json_t *from, const json_t *to)
{
	enum inference inference = bq_field_get_inference(from);
	struct digits digits;

	if (inference == INFERRED_TYPED)
		return bq_field_has_type(to, BQ_STRING) && !bq_field_has_type(from, BQ_STRING);
	return inference == INFERRED_STRING &&
	       (bq_field_get_digits(to, &digits) || bq_field_has_type(to, BQ_BOOL) ||
		bq_field_has_type(to, BQ_FLOAT64));
}

static bool can_hold(struct digits capacity, struct digits value)
{
	return value.integer_digits <= capacity.integer_digits &&
	       value.fraction_digits <= capacity.fraction_digits;
}

static bool number_fits(const json_t *from, const json_t *to)
{
	struct digits value, capacity;

	if (!bq_field_get_digits(from, &value) || !bq_field_get_digits(to, &capacity))
		return false;
	/* INT64 has 19 digits, but not every number of 19 digits. */
	if (bq_field_has_type(to, BQ_INT64) && !bq_field_has_type(from, BQ_INT64))
		capacity.integer_digits--;
	return can_hold(capacity, value);
}

static struct rule find_rule(const json_t *from, const json_t *to)
{
	struct digits value, capacity;
	bool same = bq_fields_have_same_type(from, to, false);
	enum inference inference = bq_field_get_inference(from);

	/* bq_cast_add() writes the SQL of a rule that has none. */
	if ((inference == INFERRED_NULL && !same) || bq_cast_parses_text(from, to))
		return (struct rule){.needs = CAST_EXACT};
	if (inference && bq_field_has_type(to, BQ_JSON))
		return inference == INFERRED_AMBIGUOUS ? impossible : exact_json;
	/* Beside numbers in one batch, true would be the text "true". */
	if (inference && bq_field_has_type(from, BQ_BOOL) && bq_field_has_type(to, BQ_INT64))
		return (struct rule){.needs = CAST_LOSSY, .sql = CAST_TEMPLATE};
	if (bq_field_get_digits(from, &value) && bq_field_get_digits(to, &capacity))
		return (struct rule){
			.needs = value.fraction_digits > capacity.fraction_digits ? CAST_LOSSY
										  : CAST_EXACT,
			.sql = same ? "@" : CAST_TEMPLATE,
			.safe_sql = same || number_fits(from, to) ? NULL : SAFE_CAST_TEMPLATE,
		};
	if (same)
		return (struct rule){.sql = "@"};
	if (bq_field_has_type(from, BQ_STRING) && bq_field_has_type(to, BQ_JSON))
		return exact_json;
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		if (bq_field_has_type(from, rules[i].from) && bq_field_has_type(to, rules[i].to))
			return rules[i];
	if (bq_field_has_type(from, BQ_STRING) && bq_nested_cast_exists(to))
		return (struct rule){.needs = CAST_LOSSY}; /* members that `to` lacks are dropped */
	return impossible;
}

unsigned bq_cast_get_requirements(const json_t *from, const json_t *to)
{
	return find_rule(from, to).needs;
}

const char *bq_cast_get_widened_type(const json_t *from, const json_t *to)
{
	struct digits value, capacity;

	if (!bq_field_get_digits(from, &value) || !bq_field_get_digits(to, &capacity) ||
	    number_fits(from, to))
		return NULL;
	return can_hold((struct digits){29, 9}, value) && !bq_field_has_type(to, BQ_BIGNUMERIC)
		       ? "NUMERIC"
		       : "BIGNUMERIC";
}

/* One column's conversion. */
struct cast {
	const json_t *from, *to;
	const struct cast_context *context;
	const char *value; /* an expression */
};

static void expand_template(struct buf *sql, const char *template, const struct cast *cast)
{
	for (const char *c = template; *c; c++) {
		if (*c == '@')
			buf_add_text(sql, cast->value);
		else if (*c == '#')
			sql_add(sql, "%L", cast->context->timezone);
		else if (*c == '$')
			buf_add_text(sql, bq_field_get_type_name(cast->to));
		else
			buf_add_char(sql, *c);
	}
}

static void add_error_call(struct buf *sql, const struct cast *cast, const char *error_message,
			   const char *hint)
{
	const struct cast_context *context = cast->context;
	json_t *name;
	size_t i;

	buf_add_text(sql, "ERROR(CONCAT(");
	json_array_foreach(context->key, i, name)
		sql_add(sql, "%L, %L, '=', TO_JSON_STRING(%s.%N), ", i ? ", " : "row ",
			json_string_value(name), context->row, json_string_value(name));
	sql_add(sql, "%L, %L, ", i ? ", column " : "column ", bq_field_get_name(cast->from));
	expand_template(sql, "': ', SUBSTR(CAST(@ AS STRING), 1, 80), ", cast);
	sql_add(sql, "' %s %s; ', %L))", error_message, bq_field_get_type_name(cast->to), hint);
}

static void add_by_rule(struct buf *sql, struct rule rule, const struct cast *cast)
{
	const char *hint = "give the column a type that holds it";

	if (!rule.safe_sql) {
		expand_template(sql, rule.sql, cast);
		return;
	}
	if (bq_field_has_type(cast->to, BQ_JSON) && cast->context->allow_lossy)
		rule = rounded_json;
	else if (bq_field_has_type(cast->to, BQ_JSON))
		hint = "--allow-lossy rounds wide numbers, and a STRING column keeps any text";
	expand_template(sql, "IF(@ IS NOT NULL AND ", cast);
	expand_template(sql, rule.safe_sql, cast);
	buf_add_text(sql, " IS NULL, ");
	add_error_call(sql, cast, "does not fit", hint);
	buf_add_text(sql, ", ");
	expand_template(sql, rule.sql, cast);
	buf_add_char(sql, ')');
}

/* Appends an expression for the JSON text that an inferred value had in its record. */
static void add_json_text(struct buf *sql, const struct cast *cast)
{
	enum inference inference = bq_field_get_inference(cast->from);
	struct digits digits;

	if (inference == INFERRED_MIXED)
		expand_template(sql,
				"IF(@ IS NULL OR REGEXP_CONTAINS(@, r'" JSON_LIKE_PATTERN
				"'), @, TO_JSON_STRING(@))",
				cast);
	else if (inference == INFERRED_TYPED && (bq_field_has_type(cast->from, BQ_STRING) ||
						 bq_field_get_digits(cast->from, &digits)))
		expand_template(sql, "CAST(@ AS STRING)", cast);
	else
		expand_template(sql, "IF(@ IS NULL, NULL, TO_JSON_STRING(@))", cast);
}

/* Another key column may be parsed too, and its type is not known here. So each is taken as a time
 * where it can be, which errs only towards reporting a collision. */
static void add_over_parsed_key(struct buf *sql, const struct cast *cast, const char *parsed)
{
	const json_t *name;
	size_t i;

	sql_add(sql, " OVER (PARTITION BY %s", parsed);
	json_array_foreach(cast->context->key, i, name) {
		struct buf text = {0};

		if (strcmp(json_string_value(name), bq_field_get_name(cast->from)) == 0)
			continue;
		sql_add(&text, "TRIM(TO_JSON_STRING(%s.%N), '\"')", cast->context->row,
			json_string_value(name));
		buf_add_text(sql, ", ");
		bq_text_cast_add_normalized(sql, buf_get_text(&text));
		buf_release(&text);
	}
	buf_add_char(sql, ')');
}

/* Starts an IF that fails if two spellings of one time would become one key. */
static void add_collision_check(struct buf *sql, const struct cast *cast, const char *parsed)
{
	expand_template(sql, "IF(@ != MIN(@)", cast);
	add_over_parsed_key(sql, cast, parsed);
	buf_add_text(sql, ", ");
	add_error_call(sql, cast, "and another key are the same",
		       "load the records into a new table, where the key is a STRING");
	buf_add_text(sql, ", ");
}

static void add_parsed(struct buf *sql, const struct cast *cast)
{
	bool is_key = json_array_has(cast->context->key, bq_field_get_name(cast->from));
	struct buf parsed = {0};

	bq_text_cast_add(&parsed, cast->value, cast->to, cast->context);
	if (is_key)
		add_collision_check(sql, cast, buf_get_text(&parsed));
	sql_add(sql, "IF(%s IS NULL, NULL, COALESCE(%s, ", cast->value, buf_get_text(&parsed));
	add_error_call(sql, cast, "does not fit", bq_text_cast_get_hint(cast->to));
	buf_add_text(sql, is_key ? ")))" : "))");
	buf_release(&parsed);
}

static void add_null(struct buf *sql, const struct cast *cast)
{
	expand_template(sql, "IF(@ IS NULL, CAST(NULL AS ", cast);
	bq_field_add_type(sql, cast->to, false);
	buf_add_text(sql, "), ");
	add_error_call(sql, cast, "is in a column that was inferred to hold only NULL, not",
		       "put from-ndjson after the filter that sets the value");
	buf_add_char(sql, ')');
}

void bq_cast_add(struct buf *sql, const json_t *from, const json_t *to,
		 const struct cast_context *context)
{
	enum inference inference = bq_field_get_inference(from);
	struct rule rule = find_rule(from, to);
	struct buf column = {0}, json = {0};

	sql_add(&column, "%s.%N", context->row, bq_field_get_name(from));
	struct cast cast = {from, to, context, buf_get_text(&column)};
	if (rule.sql && inference && bq_field_has_type(to, BQ_JSON)) {
		add_json_text(&json, &cast);
		cast.value = buf_get_text(&json);
	}
	if (rule.sql)
		add_by_rule(sql, rule, &cast);
	else if (inference == INFERRED_NULL)
		add_null(sql, &cast);
	else if (bq_cast_parses_text(from, to))
		add_parsed(sql, &cast);
	else
		bq_nested_cast_add(sql, cast.value, to);
	buf_release(&column);
	buf_release(&json);
}
