#include "format/text_conversion.h"

#include "base/calendar.h"
#include "base/encode.h"
#include "base/number.h"
#include "base/utf8.h"
#include "base/zone.h"
#include "format/json/json_text.h"
#include "stream/row.h"

#include <float.h>
#include <math.h>
#include <strings.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define INT64_DIGITS 19

struct conversion_request {
	struct converter *c;
	struct buf *out;
	struct type type;
	const char *text;
	size_t length;
	bool clamp;
};

static bool is_word(const struct conversion_request *r, const char *word)
{
	return r->length == strlen(word) && strncasecmp(r->text, word, r->length) == 0;
}

static bool is_infinite(const struct conversion_request *r)
{
	return is_word(r, "infinity") || is_word(r, "-infinity");
}

static const char *convert_to_bool(const struct conversion_request *r)
{
	bool is_true = is_word(r, "true") || is_word(r, "t") || is_word(r, "1");

	if (!is_true && !is_word(r, "false") && !is_word(r, "f") && !is_word(r, "0"))
		return "is neither true nor false";
	buf_add_text(r->out, is_true ? "true" : "false");
	return NULL;
}

/* Leaves in `c->number` a value with no more digits than given on each side of the point. */
static const char *fit_number(const struct conversion_request *r, int integer_digits, int fraction)
{
	struct decimal *d = &r->c->number;
	const char *literal = NULL;

	if (is_word(r, "true"))
		literal = "1";
	else if (is_word(r, "false"))
		literal = "0";
	else if (is_infinite(r) && r->clamp)
		literal = *r->text == '-' ? "-1e9999" : "1e9999";
	if (!decimal_parse(d, literal ? literal : r->text, literal ? strlen(literal) : r->length))
		return "is not a finite number";
	if (r->clamp)
		decimal_clamp(d, integer_digits, fraction);
	if (decimal_count_integer_digits(d) > integer_digits)
		return "is too large";
	return decimal_count_fraction_digits(d) > fraction ? "has too many digits after the point"
							   : NULL;
}

static const char *convert_to_int64(const struct conversion_request *r)
{
	const char *reason = fit_number(r, INT64_DIGITS, 0);
	struct buf *digits = &r->c->scratch;
	int64_t value;

	if (reason)
		return reason;
	digits->length = 0;
	buf_add_decimal(digits, &r->c->number, 0);
	if (!parse_int64(digits->data, digits->length, &value)) {
		if (!r->clamp)
			return "is too large";
		value = r->c->number.negative ? INT64_MIN : INT64_MAX;
	}
	buf_advance_to(r->out, put_int64(buf_reserve(r->out, NUMBER_BUFFER_SIZE), value));
	return NULL;
}

static const char *convert_to_decimal(const struct conversion_request *r)
{
	struct type t = r->type;
	const char *reason = t.precision ? fit_number(r, t.precision - t.scale, t.scale)
					 : fit_number(r, DECIMAL_UNCONSTRAINED_DIGITS,
						      DECIMAL_UNCONSTRAINED_DIGITS);

	if (!reason)
		buf_add_decimal(r->out, &r->c->number, t.scale);
	return reason;
}

/* A number fits if the float's shortest representation is that same number. */
static const char *convert_to_float64(const struct conversion_request *r)
{
	struct converter *c = r->c;
	bool is_finite = !is_infinite(r) && !is_word(r, "NaN");
	double value;

	if ((is_finite && !decimal_parse(&c->number, r->text, r->length)) ||
	    !parse_double(r->text, r->length, &value))
		return "is not a number";
	if (is_finite && isinf(value))
		value = copysign(DBL_MAX, value);
	char *start = buf_reserve(r->out, NUMBER_BUFFER_SIZE), *end = put_double(start, value);
	if (is_finite && !r->clamp &&
	    !(decimal_parse(&c->other, start, (size_t)(end - start)) &&
	      decimal_is_equal(&c->number, &c->other)))
		return "has more digits than a float keeps";
	buf_advance_to(r->out, end);
	return NULL;
}

static const char *convert_to_string(const struct conversion_request *r)
{
	for (size_t at = 0;; at++) {
		size_t valid = utf8_find_first_error(r->text + at, r->length - at);

		if (at + valid < r->length && !r->clamp)
			return "is not UTF-8";
		buf_add_field_text(r->out, r->text + at, valid);
		if ((at += valid) == r->length)
			return NULL;
		buf_add_text(r->out, REPLACEMENT_CHARACTER);
	}
}

static const char *convert_to_json(const struct conversion_request *r)
{
	static _Thread_local struct error parse_error;

	r->c->scratch.length = 0;
	if (json_minify(&r->c->scratch, r->text, r->length, &parse_error) < 0)
		return parse_error.message;
	return convert_to_string(r);
}

static const char *convert_to_bytes(const struct conversion_request *r)
{
	char *to = buf_reserve(r->out, BASE64_LENGTH(r->length));

	buf_advance_to(r->out, put_base64(to, r->text, r->length));
	return NULL;
}

bool is_base64(const char *text, size_t length)
{
	size_t digits = length;
	bool valid = length % 4 == 0;

	while (digits > 0 && length - digits < 2 && text[digits - 1] == '=')
		digits--;
	for (size_t i = 0; i < digits; i++) {
		unsigned char c = (unsigned char)text[i];

		valid &= ((c | 0x20U) - 'a' < 26) | (c - (unsigned)'/' < 11) | (c == '+');
	}
	return valid;
}

void buf_add_time_field(struct buf *out, enum type_kind kind, int64_t time)
{
	buf_advance_to(out, put_time_field(buf_reserve(out, TIME_BUFFER_SIZE), kind, time));
}

static const char *convert_to_time_of_day(const struct conversion_request *r)
{
	int64_t time;

	if (!parse_time_of_day(r->text, r->length, &time)) {
		size_t digits = 0;

		while (digits < r->length && strchr("-0123456789", r->text[digits]))
			digits++;
		/* A duration, such as -01:00:00 or 300:00:00, has a nearest time of day. */
		if (!r->clamp || digits < 2 || r->length < digits + 6 || r->text[digits] != ':')
			return "is not a time of day";
		time = *r->text == '-' ? 0 : DAY - 1;
	}
	buf_add_time_field(r->out, TYPE_TIME, time);
	return NULL;
}

static const char *convert_to_calendar(const struct conversion_request *r)
{
	enum type_kind kind = r->type.kind;
	bool is_instant;
	int64_t time;

	if (!parse_time(r->text, r->length, &time, &is_instant))
		return "is not a date or time in the years 1 to 9999";
	if (is_instant != (kind == TYPE_TIMESTAMP) && !r->c->has_zone)
		return "needs --timezone to be converted";
	if (is_instant && kind != TYPE_TIMESTAMP)
		time += zone_get_offset(time);
	if (!is_instant && kind == TYPE_TIMESTAMP) {
		enum local_time found = zone_to_utc(time, &time);

		r->c->skipped_local_times += found == LOCAL_SKIPPED;
		r->c->repeated_local_times += found == LOCAL_REPEATED;
	}
	if (r->clamp)
		time = MIN(MAX(time, EARLIEST_TIME), LATEST_TIME);
	if (time < EARLIEST_TIME || time > LATEST_TIME)
		return "is outside the years 1 to 9999";
	if (kind == TYPE_DATE && time % DAY != 0 && !r->clamp)
		return "has a time of day";
	buf_add_time_field(r->out, kind, time);
	return NULL;
}

const char *convert_text(struct converter *c, struct buf *out, struct type type, const char *text,
			 size_t length, bool clamp)
{
	static const char *(*const conversions[])(const struct conversion_request *) = {
		[TYPE_BOOL] = convert_to_bool,	       [TYPE_INT64] = convert_to_int64,
		[TYPE_FLOAT64] = convert_to_float64,   [TYPE_DECIMAL] = convert_to_decimal,
		[TYPE_STRING] = convert_to_string,     [TYPE_BYTES] = convert_to_bytes,
		[TYPE_DATE] = convert_to_calendar,     [TYPE_TIME] = convert_to_time_of_day,
		[TYPE_DATETIME] = convert_to_calendar, [TYPE_TIMESTAMP] = convert_to_calendar,
		[TYPE_JSON] = convert_to_json,
	};

	return conversions[type.kind](
		&(struct conversion_request){c, out, type, text, length, clamp});
}

void converter_release(struct converter *c)
{
	buf_release(&c->number.digits);
	buf_release(&c->other.digits);
	buf_release(&c->scratch);
}
