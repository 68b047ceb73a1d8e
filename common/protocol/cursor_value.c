#include "protocol/cursor_value.h"

#include "base/calendar.h"
#include "base/zone.h"

bool cursor_type_is_time(enum type_kind kind)
{
	return kind == TYPE_DATE || kind == TYPE_DATETIME || kind == TYPE_TIMESTAMP;
}

static cursor_value parse_integer(const char *text, size_t length)
{
	bool is_negative = length > 0 && *text == '-';
	cursor_value value = 0;

	if (length == is_negative || length - is_negative > CURSOR_MAX_DIGITS)
		return CURSOR_NONE;
	for (size_t i = is_negative; i < length; i++) {
		if (text[i] < '0' || text[i] > '9')
			return CURSOR_NONE;
		value = value * 10 + (text[i] - '0');
	}
	return is_negative ? -value : value;
}

cursor_value cursor_value_parse(enum type_kind kind, const char *text, size_t length,
				bool *is_instant)
{
	bool has_zone;
	int64_t time;

	if (!cursor_type_is_time(kind))
		return parse_integer(text, length);
	if (!parse_time(text, length, &time, &has_zone))
		return CURSOR_NONE;
	if (!has_zone && kind == TYPE_TIMESTAMP)
		zone_to_utc(time, &time);
	if (is_instant)
		*is_instant = has_zone || kind == TYPE_TIMESTAMP;
	return time;
}

char *cursor_value_format(char text[CURSOR_TEXT_BUFFER_SIZE], enum type_kind kind,
			  cursor_value value)
{
	char *end = text + (value < 0);

	if (cursor_type_is_time(kind)) {
		*put_time_field(text, kind, (int64_t)value) = '\0';
		return text;
	}
	text[0] = '-';
	value = value < 0 ? -value : value;
	for (cursor_value rest = value; ++end, rest >= 10;)
		rest /= 10;
	*end = '\0';
	do
		*--end = (char)('0' + value % 10);
	while ((value /= 10) > 0);
	return text;
}
