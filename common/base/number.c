#include "base/number.h"

#include "base/memory.h"

#include <endian.h>
#include <math.h>
#include <strings.h>

#define DECADE(tens)                                                                               \
	tens, '0', tens, '1', tens, '2', tens, '3', tens, '4', tens, '5', tens, '6', tens, '7',    \
		tens, '8', tens, '9'

const char digit_pairs[200] = {DECADE('0'), DECADE('1'), DECADE('2'), DECADE('3'), DECADE('4'),
			       DECADE('5'), DECADE('6'), DECADE('7'), DECADE('8'), DECADE('9')};

#define EIGHT_DIGITS 100000000

/* One digit a byte, the first lowest. Halving in parallel lanes needs no branch on the length. */
static inline uint64_t spread_digits(uint64_t value)
{
	uint64_t fours = value / 10000 | value % 10000 << 32;
	uint64_t hundreds = fours * 10486 >> 20 & 0x7f0000007f;
	uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
	uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;

	return tens | (twos - tens * 10) << 8;
}

static inline char *put_spread(char *to, uint64_t digits, int skipped)
{
	uint64_t text = htole64((digits | 0x3030303030303030) >> 8 * skipped);

	memcpy(to, &text, sizeof(text));
	return to + 8 - skipped;
}

static inline char *put_leading(char *to, uint64_t value)
{
	uint64_t digits = spread_digits(value);

	return put_spread(to, digits, __builtin_ctzll(digits | (uint64_t)1 << 56) / 8);
}

char *put_uint64(char *to, uint64_t value)
{
	if (value < EIGHT_DIGITS)
		return put_leading(to, value);
	uint64_t high = value / EIGHT_DIGITS;
	if (high < EIGHT_DIGITS)
		to = put_leading(to, high);
	else
		to = put_spread(put_leading(to, high / EIGHT_DIGITS),
				spread_digits(high % EIGHT_DIGITS), 0);
	return put_spread(to, spread_digits(value % EIGHT_DIGITS), 0);
}

bool parse_int64(const char *text, size_t length, int64_t *value)
{
	bool negative = length > 0 && text[0] == '-';
	int64_t sum = 0;

	if (length == negative)
		return false;
	for (size_t i = negative; i < length; i++) {
		int digit = text[i] - '0';

		if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, negative ? -digit : digit, &sum))
			return false;
	}
	*value = sum;
	return true;
}

/* The fast path: a nonzero number of up to 19 characters without an exponent is one division. */
static bool parse_short_decimal(const char *text, size_t length, double *value)
{
	const char *end = text + length, *at = text + (*text == '-');
	uint64_t digits = 0, divisor = 1;
	bool has_point = false;

	if (end - at > 19)
		return false;
	for (; at < end; at++) {
		if (*at >= '0' && *at <= '9') {
			digits = digits * 10 + (uint64_t)(*at - '0');
			divisor *= has_point ? 10 : 1;
		} else if (*at != '.' || has_point) {
			return false;
		}
		has_point |= *at == '.';
	}
	if (digits == 0)
		return false;
	/* The quotient has 62 or 63 bits; the lowest is set if the remainder is not zero. */
	int shift = 62 + __builtin_clzll(digits) - __builtin_clzll(divisor);
	if (shift < 0)
		return false;
	__uint128_t scaled = (__uint128_t)digits << shift;
	int64_t quotient = (int64_t)(scaled / divisor);
	quotient |= (__uint128_t)quotient * divisor != scaled;
	*value = ldexp((double)(*text == '-' ? -quotient : quotient), -shift);
	return true;
}

bool parse_double(const char *text, size_t length, double *value)
{
	char buffer[NUMBER_BUFFER_SIZE], *end;

	if (length == 0)
		return false;
	if (parse_short_decimal(text, length, value))
		return true;
	char *copy = length < sizeof(buffer) ? buffer : xmalloc(length + 1);
	*put_bytes(copy, text, length) = '\0';
	*value = strtod(copy, &end);
	bool is_complete = end == copy + length;
	if (copy != buffer)
		free(copy);
	return is_complete;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMGTP";
	size_t digits = strspn(text, "0123456789.");
	const char *unit = text + digits;
	double value;

	if (!parse_double(text, digits, &value))
		return false;
	unit += *unit == ' ';
	for (int i = 0; units[i]; i++) {
		if (strncasecmp(unit, &units[i], 1) == 0) {
			value *= (double)((uint64_t)1024 << 10 * i);
			unit += strcasecmp(unit + 1, "i") == 0 || strcasecmp(unit + 1, "iB") == 0
					? 2
					: 1;
			break;
		}
	}
	if ((*unit && strcasecmp(unit, "B") != 0) || value >= 0x1p63)
		return false;
	*bytes = (uint64_t)value;
	return true;
}
