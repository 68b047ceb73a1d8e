#include "extract/cursor.h"

#include "base/memory.h"
#include "base/zone.h"

#define WESTERNMOST_OFFSET (12 * HOUR)
#define EASTERNMOST_OFFSET (14 * HOUR)

int cursor_init(struct cursor *c, const char *sql, const struct db_column *column, bool has_zone,
		struct error *err)
{
	char name[TYPE_NAME_BUFFER_SIZE];

	*c = (struct cursor){
		.sql = sql, .kind = column->type.kind, .unit = 1, .has_zone = has_zone};
	for (unsigned digits = column->width; cursor_is_time(c) && digits < 6; digits++)
		c->unit *= 10;
	if (c->kind == TYPE_DATE)
		c->unit = DAY;
	if (cursor_is_time(c) || c->kind == TYPE_INT64 ||
	    (c->kind == TYPE_DECIMAL && column->type.precision > 0 && column->type.scale == 0))
		return 0;
	error_set(err, ERR_USAGE, "the cursor %s is of type %s", sql,
		  type_format_name(name, column->type));
	return error_add_hint(
		err, "a cursor is a timestamp, a date or an integer that each write raises");
}

bool cursor_is_time(const struct cursor *c)
{
	return cursor_type_is_time(c->kind);
}

bool cursor_has_unknown_timezone(const struct cursor *c)
{
	return cursor_is_time(c) && c->kind != TYPE_TIMESTAMP && !c->has_zone;
}

cursor_value cursor_from_instant(const struct cursor *c, int64_t instant)
{
	if (c->kind != TYPE_TIMESTAMP)
		instant = c->has_zone ? zone_get_earliest_local(instant)
				      : instant - WESTERNMOST_OFFSET;
	return time_floor(instant < EARLIEST_TIME ? EARLIEST_TIME : instant, c->unit);
}

int64_t cursor_to_instant(const struct cursor *c, cursor_value value)
{
	int64_t instant = (int64_t)value;

	if (cursor_has_unknown_timezone(c))
		return instant - EASTERNMOST_OFFSET;
	if (c->kind != TYPE_TIMESTAMP)
		zone_to_utc(instant, &instant);
	return instant;
}

cursor_value cursor_from_value(const struct db_value *value)
{
	if (value->kind == DB_INTEGER || value->kind == DB_TIME)
		return value->integer;
	if (value->kind != DB_DECIMAL)
		return CURSOR_NONE;
	return cursor_value_parse(TYPE_DECIMAL, value->text, value->length, NULL);
}

cursor_value cursor_from_text(const struct cursor *c, const char *text)
{
	bool is_instant = false;
	cursor_value value = cursor_value_parse(c->kind, text, strlen(text), &is_instant);

	if (value == CURSOR_NONE || !cursor_is_time(c))
		return value;
	return is_instant ? cursor_from_instant(c, (int64_t)value)
			  : time_floor((int64_t)value, c->unit);
}

char *cursor_format_value(const struct cursor *c, char text[CURSOR_TEXT_BUFFER_SIZE],
			  cursor_value value)
{
	return cursor_value_format(text, c->kind, value);
}

void cursor_add_predicate(const struct cursor *c, struct buf *sql, const char *predicate)
{
	if (c->indexed_sql)
		buf_printf(sql, "(%s %s OR %s IS NULL AND %s %s)", c->indexed_sql, predicate,
			   c->indexed_sql, c->sql, predicate);
	else
		buf_printf(sql, "%s %s", c->sql, predicate);
}

void cursor_add_null_test(const struct cursor *c, struct buf *sql)
{
	if (c->indexed_sql)
		buf_printf(sql, "%s IS NULL AND ", c->indexed_sql);
	buf_printf(sql, "%s IS NULL", c->sql);
}

void cursor_add_comparison(const struct cursor *c, struct buf *sql, const char *operator,
			   cursor_value value)
{
	struct cursor literal = *c;
	char text[CURSOR_TEXT_BUFFER_SIZE];

	/* The session is in UTC, and not every server reads a zone in a literal. */
	if (literal.kind == TYPE_TIMESTAMP)
		literal.kind = TYPE_DATETIME;
	char *predicate = xasprintf(cursor_is_time(c) ? "%s '%s'" : "%s %s", operator,
				    cursor_format_value(&literal, text, value));
	cursor_add_predicate(c, sql, predicate);
	free(predicate);
}
