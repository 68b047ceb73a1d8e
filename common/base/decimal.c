#include "base/decimal.h"

#include "base/number.h"

static void drop_trailing_zeros(struct decimal *d)
{
	while (d->digits.length > 0 && d->digits.data[d->digits.length - 1] == '0')
		d->digits.length--;
	if (d->digits.length == 0) {
		d->negative = false;
		d->point = 0;
	}
}

static bool add_exponent(struct decimal *d, const char *at, const char *end)
{
	int64_t exponent;

	at += end - at > 1 && at[0] == '+' && at[1] != '-';
	if (!parse_int64(at, (size_t)(end - at), &exponent) || exponent > INT32_MAX ||
	    exponent < INT32_MIN)
		return false;
	d->point += exponent;
	return true;
}

bool decimal_parse(struct decimal *d, const char *text, size_t length)
{
	const char *at = text, *end = text + length;
	bool after_point = false, has_digit = false;

	d->negative = length > 0 && *at == '-';
	d->digits.length = 0;
	d->point = 0;
	for (at += length > 0 && (*at == '-' || *at == '+'); at < end; at++) {
		if (*at == '.' && !after_point) {
			after_point = true;
			continue;
		}
		if (*at < '0' || *at > '9')
			break;
		has_digit = true;
		if (*at == '0' && d->digits.length == 0) {
			d->point -= after_point;
		} else {
			buf_add_char(&d->digits, *at);
			d->point += !after_point;
		}
	}
	if (!has_digit || (at < end && ((*at | 0x20) != 'e' || !add_exponent(d, at + 1, end))))
		return false;
	drop_trailing_zeros(d);
	return true;
}

bool decimal_is_equal(const struct decimal *a, const struct decimal *b)
{
	return a->negative == b->negative && a->point == b->point &&
	       a->digits.length == b->digits.length &&
	       (!a->digits.length || !memcmp(a->digits.data, b->digits.data, a->digits.length));
}

int64_t decimal_count_integer_digits(const struct decimal *d)
{
	return MAX(d->point, 0);
}

int64_t decimal_count_fraction_digits(const struct decimal *d)
{
	int64_t count = (int64_t)d->digits.length - d->point;

	return MAX(count, 0);
}

static void round_digits(struct decimal *d, int fraction_digits)
{
	int64_t kept = d->point + fraction_digits;
	struct buf *digits = &d->digits;

	if (kept >= (int64_t)digits->length)
		return;
	bool up = kept >= 0 && digits->data[kept] >= '5';
	digits->length = kept > 0 ? (size_t)kept : 0;
	while (up && digits->length > 0 && digits->data[digits->length - 1] == '9')
		digits->length--;
	if (up && digits->length == 0) {
		buf_add_char(digits, '1');
		d->point++;
	} else if (up) {
		digits->data[digits->length - 1]++;
	}
	drop_trailing_zeros(d);
}

void decimal_clamp(struct decimal *d, int integer_digits, int fraction_digits)
{
	round_digits(d, fraction_digits);
	if (d->point <= integer_digits)
		return;
	d->point = integer_digits;
	d->digits.length = 0;
	for (int i = 0; i < integer_digits + fraction_digits; i++)
		buf_add_char(&d->digits, '9');
}

void buf_add_decimal(struct buf *b, const struct decimal *d, int scale)
{
	int64_t fraction =
		decimal_count_fraction_digits(d) > scale ? decimal_count_fraction_digits(d) : scale;
	char *to = buf_reserve(b, (size_t)(decimal_count_integer_digits(d) + fraction) + 3);

	if (d->negative)
		*to++ = '-';
	for (int64_t i = d->point > 0 ? 0 : d->point - 1; i < d->point + fraction; i++) {
		if (i == d->point)
			*to++ = '.';
		*to++ = i >= 0 && i < (int64_t)d->digits.length ? d->digits.data[i] : '0';
	}
	buf_advance_to(b, to);
}
