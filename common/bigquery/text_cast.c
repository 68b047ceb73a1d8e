#include "bigquery/text_cast.h"

#include "bigquery/sql.h"

#include <inttypes.h>

#define DATE_PATTERN "\\d{4}-\\d\\d-\\d\\d"
#define CLOCK_PATTERN "(?:[01]\\d|2[0-3]):[0-5]\\d(?::[0-5]\\d(?:\\.\\d{1,6}0*)?)?"
#define LOCAL_PATTERN DATE_PATTERN "(?:[T ]" CLOCK_PATTERN ")?"
#define INSTANT_PATTERN DATE_PATTERN "[T ]" CLOCK_PATTERN " ?(?:Z|UTC|[+-]\\d\\d(?::?[0-5]\\d)?)"

static bool is_time_field(const json_t *field)
{
	return bq_field_has_type(field, BQ_DATE) || bq_field_has_type(field, BQ_TIME) ||
	       bq_field_has_type(field, BQ_DATETIME) || bq_field_has_type(field, BQ_TIMESTAMP);
}

bool bq_text_cast_exists(const json_t *to)
{
	struct digits digits;

	return is_time_field(to) || bq_field_has_type(to, BQ_BOOL) ||
	       bq_field_get_digits(to, &digits);
}

const char *bq_text_cast_get_hint(const json_t *to)
{
	if (is_time_field(to))
		return "--timezone converts between local times and instants, and a STRING column "
		       "keeps any text";
	return "from-ndjson --type converts other spellings, and a STRING column keeps any text";
}

static void add_when(struct buf *sql, const char *value, const char *pattern)
{
	sql_add(sql, " WHEN REGEXP_CONTAINS(%s, r'^%s$') THEN ", value, pattern);
}

/* The time of day as HH:MM:SS[.FFFFFF], which is all that CAST is documented to read. */
static void add_clock(struct buf *sql, const char *value)
{
	sql_add(sql,
		"REGEXP_REPLACE(IFNULL(REGEXP_EXTRACT(%s, r'\\d\\d:\\d\\d(?::\\d\\d(?:\\.\\d{1,6})?)?'), "
		"'00:00'), r'^(.{5})$', r'\\1:00')",
		value);
}

static void add_local(struct buf *sql, const char *value)
{
	sql_add(sql, "SAFE_CAST(CONCAT(SUBSTR(%s, 1, 10), ' ', ", value);
	add_clock(sql, value);
	buf_add_text(sql, ") AS DATETIME)");
}

static void add_instant(struct buf *sql, const char *value)
{
	buf_add_text(sql, "SAFE.TIMESTAMP(");
	add_local(sql, value);
	sql_add(sql,
		", REGEXP_REPLACE(IFNULL(REGEXP_EXTRACT(%s, r'[+-]\\d\\d(?::?\\d\\d)?$'), 'UTC'), "
		"r'^(.\\d\\d)(\\d\\d)$', r'\\1:\\2'))",
		value);
}

static void add_time_of_day(struct buf *sql, const char *value)
{
	buf_add_text(sql, "CASE");
	add_when(sql, value, CLOCK_PATTERN);
	buf_add_text(sql, "SAFE_CAST(");
	add_clock(sql, value);
	buf_add_text(sql, " AS TIME) END");
}

static void add_timestamp(struct buf *sql, const char *value, const char *timezone)
{
	buf_add_text(sql, "CASE");
	add_when(sql, value, INSTANT_PATTERN);
	add_instant(sql, value);
	if (timezone) {
		add_when(sql, value, LOCAL_PATTERN);
		buf_add_text(sql, "SAFE.TIMESTAMP(");
		add_local(sql, value);
		sql_add(sql, ", %L) ELSE SAFE.TIMESTAMP(DATETIME(DATE '1970-01-01', ", timezone);
		add_time_of_day(sql, value);
		sql_add(sql, "), %L)", timezone);
	}
	buf_add_text(sql, " END");
}

static void add_datetime(struct buf *sql, const char *value, const char *timezone)
{
	buf_add_text(sql, "CASE");
	add_when(sql, value, LOCAL_PATTERN);
	add_local(sql, value);
	if (timezone) {
		add_when(sql, value, INSTANT_PATTERN);
		buf_add_text(sql, "SAFE.DATETIME(");
		add_instant(sql, value);
		sql_add(sql, ", %L)", timezone);
	}
	buf_add_text(sql, " END");
}

static void add_date(struct buf *sql, const char *value, const struct cast_context *context)
{
	struct buf datetime = {0};

	add_datetime(&datetime, value, context->timezone);
	const char *text = buf_get_text(&datetime);
	if (context->allow_lossy)
		sql_add(sql, "DATE(%s)", text);
	else
		sql_add(sql, "IF(TIME(%s) = TIME '00:00:00', DATE(%s), NULL)", text, text);
	buf_release(&datetime);
}

/* The value must print as the same text again, and survive the column's own scale. */
static void add_round_trip(struct buf *sql, const char *value, const json_t *to)
{
	struct buf parsed = {0};

	sql_add(&parsed, "SAFE_CAST(%s AS %s)", value, bq_field_get_type_name(to));
	const char *text = buf_get_text(&parsed);
	sql_add(sql, "IF(CAST(%s AS STRING) = %s", text, value);
	if (json_get_int(to, "precision", 0) > 0)
		buf_printf(sql, " AND TRUNC(%s, %" PRId64 ") = %s", text,
			   json_get_int(to, "scale", 0), text);
	sql_add(sql, ", %s, NULL)", text);
	buf_release(&parsed);
}

void bq_text_cast_add(struct buf *sql, const char *value, const json_t *to,
		      const struct cast_context *context)
{
	if (bq_field_has_type(to, BQ_TIMESTAMP))
		add_timestamp(sql, value, context->timezone);
	else if (bq_field_has_type(to, BQ_DATETIME))
		add_datetime(sql, value, context->timezone);
	else if (bq_field_has_type(to, BQ_DATE))
		add_date(sql, value, context);
	else if (bq_field_has_type(to, BQ_TIME))
		add_time_of_day(sql, value);
	else
		add_round_trip(sql, value, to);
}

void bq_text_cast_add_normalized(struct buf *sql, const char *value)
{
	buf_add_text(sql, "IFNULL(CAST(UNIX_MICROS(");
	add_timestamp(sql, value, "UTC");
	sql_add(sql, ") AS STRING), %s)", value);
}
