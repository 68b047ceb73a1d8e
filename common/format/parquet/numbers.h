/* Fields into Parquet's integers, doubles and decimals. A header, so that they are inlined into the
 * loops of values.c, which says how they are called. */
#pragma once
#include "base/number.h"
#include "base/text.h"
#include "base/vector.h"
#include "format/json/json_text.h"
#include "format/parquet/internal.h"
#include "stream/row.h"

#include <math.h>

__extension__ typedef unsigned __int128 uint128;

#define WORD_DIGITS 19 /* that always fit 64 bits */
#define EACH_BYTE(value) (0x0101010101010101U * (uint64_t)(value))

static const uint64_t powers_of_ten[WORD_DIGITS + 1] = {1,
							10,
							100,
							1000,
							10000,
							100000,
							1000000,
							10000000,
							100000000,
							1000000000,
							10000000000,
							100000000000,
							1000000000000,
							10000000000000,
							100000000000000,
							1000000000000000,
							10000000000000000,
							100000000000000000,
							1000000000000000000,
							10000000000000000000U};

/* One to eight digits. Anything else sets bits in `bad`. */
static ALWAYS_INLINE uint64_t read_word(const char *text, size_t count, uint64_t *bad)
{
	uint64_t digits = (load_64(text) ^ EACH_BYTE('0')) << (64 - 8 * count);

	*bad |= ((digits + EACH_BYTE(0x76)) | digits) & EACH_BYTE(0x80);
	digits = (digits * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
	digits = (digits * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
	return (digits * ((uint64_t)10000 << 32 | 1)) >> 32;
}

/* One to WORD_DIGITS digits. */
static ALWAYS_INLINE uint64_t read_digits(const char *text, size_t count, uint64_t *bad)
{
	size_t first = (count - 1) % 8 + 1;
	uint64_t value = read_word(text, first, bad);

	for (size_t at = first; at < count; at += 8)
		value = value * 100000000 + read_word(text + at, 8, bad);
	return value;
}

/* Reads the common case, digits with perhaps a point among them, as an integer and a scale. */
static ALWAYS_INLINE bool read_short_number(const char *text, size_t length, uint64_t *digits,
					    size_t *scale)
{
	size_t point = (size_t)__builtin_ctz(VECTOR_MATCHES(vector_load(text) == '.') | 1U << 31);
	uint64_t bad = 0;

	if (length - 1 > WORD_DIGITS - 1 + (size_t)(point < length) || point == 0 ||
	    point + 1 == length)
		return false;
	*scale = point < length ? length - point - 1 : 0;
	*digits = read_digits(text, MIN(point, length), &bad);
	if (*scale)
		*digits = *digits * powers_of_ten[*scale] +
			  read_digits(text + point + 1, *scale, &bad);
	return !bad;
}

static ALWAYS_INLINE char *put_64(char *to, uint64_t value)
{
	store_64(to, value);
	return to + 8;
}

static ALWAYS_INLINE char *put_integer(char *to, struct field f, const struct parquet_storage *s)
{
	size_t negative = *f.text == '-', count = f.length - negative;
	uint64_t bad = 0;

	(void)s;
	if (unlikely(count - 1 >= WORD_DIGITS))
		return NULL;
	uint64_t value = read_digits(f.text + negative, count, &bad);
	if (unlikely(bad || value > (uint64_t)INT64_MAX + negative))
		return NULL;
	return put_64(to, (value ^ -negative) + negative);
}

static char *put_float_slow_path(char *to, struct field f)
{
	size_t negative = *f.text == '-';
	bool is_number = f.length > 0 && json_measure_number(f.text, f.length) == f.length;
	uint64_t bits;
	double value;

	if (!is_number && !text_is_word(f.text, f.length, "NaN") &&
	    !text_is_word(f.text + negative, f.length - negative, "Infinity"))
		return NULL;
	if (!parse_double(f.text, f.length, &value))
		return NULL;
	memcpy(&bits, &value, sizeof(bits));
	return is_number && isinf(value) ? NULL : put_64(to, bits);
}

/* The bits of the double nearest to a quotient that is not zero. Dividing to 62 bits, with the
 * last one set if anything remains, leaves the conversion as the only rounding. */
static ALWAYS_INLINE uint64_t divide_to_double(uint64_t dividend, uint64_t divisor)
{
	int up = __builtin_clzll(dividend), down = __builtin_clzll(divisor);
	uint128 wide = (uint128)(dividend << up) << 62;
	uint64_t quotient = (uint64_t)(wide / (divisor << down)), bits;
	double scaled =
		(double)(int64_t)(quotient | (quotient * (divisor << down) != (uint64_t)wide));

	memcpy(&bits, &scaled, sizeof(bits));
	return bits - ((uint64_t)(62 + up - down) << 52);
}

static ALWAYS_INLINE char *put_float64(char *to, struct field f, const struct parquet_storage *s)
{
	size_t negative = *f.text == '-', scale;
	uint64_t digits;

	(void)s;
	if (unlikely(!read_short_number(f.text + negative, f.length - negative, &digits, &scale)))
		return put_float_slow_path(to, f);
	return put_64(to, (digits ? divide_to_double(digits, powers_of_ten[scale]) : 0) |
				  (uint64_t)negative << 63);
}

/* Checks a number without its sign against a decimal type. `unscaled` means something only where
 * the type has up to 38 digits. */
static bool read_long_decimal(const char *at, const char *end, struct type type, uint128 *unscaled)
{
	int integer_digits =
		type.precision ? type.precision - type.scale : DECIMAL_UNCONSTRAINED_DIGITS;
	int fraction = type.precision ? type.scale : DECIMAL_UNCONSTRAINED_DIGITS;
	const char *start = at;

	*unscaled = 0;
	while (at < end && *at == '0')
		at++;
	for (; at < end && *at >= '0' && *at <= '9' && integer_digits > 0; integer_digits--)
		*unscaled = *unscaled * 10 + (unsigned)(*at++ - '0');
	if (at == start || (at < end && (*at++ != '.' || at == end)))
		return false;
	for (; at < end && *at >= '0' && *at <= '9' && fraction > 0; fraction--)
		*unscaled = *unscaled * 10 + (unsigned)(*at++ - '0');
	while (at < end && *at == '0')
		at++;
	for (; type.precision && fraction > 0; fraction--)
		*unscaled *= 10;
	return at == end;
}

static ALWAYS_INLINE char *put_decimal(char *to, struct field f, const struct parquet_storage *s)
{
	size_t negative = *f.text == '-', scale;
	uint128 value;
	uint64_t digits;

	if (read_short_number(f.text + negative, f.length - negative, &digits, &scale) &&
	    scale == (size_t)s->type.scale &&
	    (s->type.precision > WORD_DIGITS || digits < powers_of_ten[s->type.precision]))
		value = digits;
	else if (!read_long_decimal(f.text + negative, f.text + f.length, s->type, &value))
		return NULL;
	value = negative ? -value : value;
	if (s->physical == FIXED_ARRAY) {
		value <<= 8 * (sizeof(value) - s->width);
		store_64(to, __builtin_bswap64((uint64_t)(value >> 64)));
		store_64(to + 8, __builtin_bswap64((uint64_t)value));
	} else {
		store_64(to, (uint64_t)value);
	}
	return to + s->width;
}
