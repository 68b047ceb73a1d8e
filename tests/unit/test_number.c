/* The C library is the reference for our faster conversions. */
#include "base/decimal.h"
#include "base/encode.h"
#include "base/number.h"
#include "unit.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void check_integer(int64_t value)
{
	char ours[NUMBER_BUFFER_SIZE], reference[NUMBER_BUFFER_SIZE];
	int64_t parsed;

	*put_int64(ours, value) = '\0';
	snprintf(reference, sizeof(reference), "%" PRId64, value);
	assert_string_equal(ours, reference);
	assert_true(parse_int64(ours, strlen(ours), &parsed) && parsed == value);
}

TEST(integers_of_every_length_are_formatted_as_printf_does)
{
	uint64_t seed = 1;

	for (int64_t power = 1; power <= INT64_MAX / 10; power *= 10)
		for (int step = -1; step <= 1; step++)
			check_integer(power * 10 + step);
	for (int i = 0; i < 200000; i++)
		check_integer((int64_t)next_random(&seed) >> i % 64);
	check_integer(INT64_MIN);
	check_integer(INT64_MAX);
}

TEST(an_integer_out_of_range_or_with_other_text_is_rejected)
{
	const char *bad[] = {"", "-", "9223372036854775808", "-9223372036854775809", "1x", " 1"};
	int64_t value;

	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_false(parse_int64(bad[i], strlen(bad[i]), &value));
}

/* It must read back, and no text with a digit less may. */
static void check_float(double value, bool is_single)
{
	char ours[NUMBER_BUFFER_SIZE], shorter[NUMBER_BUFFER_SIZE];
	struct decimal digits = {0};

	if (!isfinite(value) || value == 0)
		return;
	*(is_single ? put_float(ours, (float)value) : put_double(ours, value)) = '\0';
	assert_true((is_single ? strtof(ours, NULL) : strtod(ours, NULL)) == value);
	assert_true(decimal_parse(&digits, ours, strlen(ours)));
	if (digits.digits.length > 1) {
		snprintf(shorter, sizeof(shorter), "%.*e", (int)digits.digits.length - 2, value);
		assert_true((is_single ? strtof(shorter, NULL) : strtod(shorter, NULL)) != value);
	}
	buf_release(&digits.digits);
}

TEST(floats_get_the_fewest_digits_that_read_back)
{
	uint64_t seed = 2;

	for (int i = 0; i < 200000; i++) {
		uint64_t bits = next_random(&seed);
		double real;
		float single;

		memcpy(&real, &bits, sizeof(real));
		memcpy(&single, &bits, sizeof(single));
		check_float(real, false);
		check_float(single, true);
		check_float((double)(bits >> i % 64) / pow(10, i % 23), false);
	}
	for (int exponent = -1074; exponent <= 1023; exponent++) {
		check_float(ldexp(1, exponent), false);
		check_float(nextafter(ldexp(1, exponent), 0), false);
		check_float(ldexpf(1, exponent), true);
	}
}

TEST(floats_are_plain_in_the_range_that_people_read)
{
	const char *texts[] = {"0",	   "-0",       "1",	"100",
			       "0.000001", "1e-7",     "-12.5", "1e15",
			       "5e-324",   "Infinity", "NaN",	"999999999999999.9"};
	char text[NUMBER_BUFFER_SIZE];

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		*put_double(text, strtod(texts[i], NULL)) = '\0';
		assert_string_equal(text, texts[i]);
	}
}

static void check_parsed_double(const char *text)
{
	double value, expected = strtod(text, NULL);

	assert_true(parse_double(text, strlen(text), &value));
	assert_memory_equal(&value, &expected, sizeof(value));
}

TEST(doubles_are_parsed_as_strtod_does)
{
	const char *valid[] = {
		"0", "-0.0", ".5", "1e999", "NaN", "-Infinity", "9999999999999999999"};
	const char *invalid[] = {"", "-", ".", "1.2.3", "1e", "1 ", "x"};
	uint64_t seed = 3;
	char text[128];
	double value;

	for (size_t i = 0; i < ARRAY_LENGTH(valid); i++)
		check_parsed_double(valid[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(invalid); i++)
		assert_false(parse_double(invalid[i], strlen(invalid[i]), &value));
	for (int i = 0; i < 200000; i++) {
		snprintf(text, sizeof(text), "%" PRId64 ".%0*" PRIu64,
			 (int64_t)next_random(&seed) >> i % 64, i % 53,
			 next_random(&seed) >> i % 61);
		check_parsed_double(text);
	}
	assert_true(parse_double("1.57", 3, &value) && value == 1.5);
	assert_true(parse_double("1e23", 3, &value) && value == 100);
}

TEST(decimals_are_clamped_by_rounding_then_by_size)
{
	const char *cases[][2] = {{"1.005", "1.01"},  {"-1.004", "-1.00"},  {"9.995", "10.00"},
				  {"0.005", "0.01"},  {"-0.0004", "0.00"},  {"99.995", "99.99"},
				  {"-1e9", "-99.99"}, {"+00.5e+1", "5.00"}, {".5", "0.50"}};
	struct decimal d = {0};
	struct buf text = {0};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_true(decimal_parse(&d, cases[i][0], strlen(cases[i][0])));
		decimal_clamp(&d, 2, 2);
		text.length = 0;
		buf_add_decimal(&text, &d, 2);
		assert_string_equal(buf_get_text(&text), cases[i][1]);
	}
	buf_release(&d.digits);
	buf_release(&text);
}

TEST(sizes_take_the_usual_suffixes)
{
	const char *bad[] = {"", "M", "-1", "1X", "1e3", "0x10", "1MM", "99999999P"};
	uint64_t size;

	assert_true(parse_size("500", &size) && size == 500);
	assert_true(parse_size("64k", &size) && size == 64 * KIB);
	assert_true(parse_size("2 MB", &size) && size == 2 * MIB);
	assert_true(parse_size("1.5GiB", &size) && size == GIB + GIB / 2);
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_false(parse_size(bad[i], &size));
}

TEST(hex_is_right_for_every_byte)
{
	for (int byte = 0; byte < 256; byte++) {
		uint8_t data[] = {(uint8_t)byte, 0x9a, (uint8_t)~byte, (uint8_t)byte,
				  (uint8_t)byte};
		char ours[16], reference[16];

		*put_hex(ours, data, sizeof(data)) = '\0';
		snprintf(reference, sizeof(reference), "%02x9a%02x%02x%02x", data[0], data[2],
			 data[3], data[4]);
		assert_string_equal(ours, reference);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(integers_of_every_length_are_formatted_as_printf_does),
		cmocka_unit_test(an_integer_out_of_range_or_with_other_text_is_rejected),
		cmocka_unit_test(floats_get_the_fewest_digits_that_read_back),
		cmocka_unit_test(floats_are_plain_in_the_range_that_people_read),
		cmocka_unit_test(doubles_are_parsed_as_strtod_does),
		cmocka_unit_test(decimals_are_clamped_by_rounding_then_by_size),
		cmocka_unit_test(sizes_take_the_usual_suffixes),
		cmocka_unit_test(hex_is_right_for_every_byte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
