/* Decimal numbers of any width, as text. */
#pragma once
#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

/* 0.`digits` times ten to the `point`. The digits have no zero at either end, so zero has none.
 * Starts as {0}, may be parsed into again and again; release `digits`. */
struct decimal {
	bool negative;
	struct buf digits;
	int64_t point;
};

/* Reads a sign, digits with or without a point, and an exponent. */
bool decimal_parse(struct decimal *d, const char *text, size_t length);
bool decimal_is_equal(const struct decimal *a, const struct decimal *b);
int64_t decimal_count_integer_digits(const struct decimal *d);
int64_t decimal_count_fraction_digits(const struct decimal *d);
/* Rounds halves away from zero, and saturates a value that is still too large. */
void decimal_clamp(struct decimal *d, int integer_digits, int fraction_digits);
/* Appends fixed-point notation, with zeros up to at least `scale` digits after the point. */
void buf_add_decimal(struct buf *b, const struct decimal *d, int scale);
