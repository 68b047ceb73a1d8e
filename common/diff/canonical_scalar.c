/* The EVP interface allocates for each digest, which costs as much as hashing a key. */
#define OPENSSL_API_COMPAT 10101

#include "diff/canonical_scalar.h"

#include "base/calendar.h"
#include "base/number.h"
#include "base/zone.h"

#include <endian.h>
#include <math.h>
#include <openssl/sha.h>

/* Exact for every double that does not round to zero in a BIGNUMERIC. */
#define EXACT_DOUBLE_FORMAT "%.200f"
#define TEN_TO_THE_16 10000000000000000

__extension__ typedef unsigned __int128 uint128;

uint64_t canonical_hash_text(const void *text, size_t length)
{
	unsigned char digest[SHA_DIGEST_LENGTH];
	uint64_t first;
	SHA_CTX sha;

	SHA1_Init(&sha);
	SHA1_Update(&sha, text, length);
	SHA1_Final(digest, &sha);
	memcpy(&first, digest, sizeof(first));
	return be64toh(first);
}

/* printf's %.16e, which is ten times slower, for the sizes that 128 bits can scale exactly. */
static char *put_17_digits(char *to, double value)
{
	double size = fabs(value);
	int shift;

	if (!(size >= 1e-4 && size < 1e15))
		return to + snprintf(to, NUMBER_BUFFER_SIZE, "%.16e", value);
	uint128 scaled = (uint64_t)(frexp(size, &shift) * 0x1p53);
	int exponent = (int)floor((shift - 1) * 0.30103); /* right, or one too low */
	shift = 53 - shift;
	for (int i = exponent; i < 15; i++)
		scaled *= 10;
	if (scaled >> shift < TEN_TO_THE_16)
		scaled *= 10;
	else
		exponent++;
	/* Halves go to the even digit. Doubles lie too far apart for this to add an 18th. */
	scaled += ((uint128)1 << (shift - 1)) - 1 + (scaled >> shift & 1);
	*to = '-';
	to += value < 0;
	char *end = put_uint64(to + 1, (uint64_t)(scaled >> shift));
	to[0] = to[1];
	to[1] = '.';
	return put_2_digits(stpcpy(end, exponent < 0 ? "e-" : "e+"), (uint32_t)abs(exponent));
}

void canonical_encode_double(struct buf *out, double number)
{
	if (number == 0 || isnan(number))
		buf_add_text(out, number == 0 ? "0" : "nan");
	else
		buf_advance_to(out, put_17_digits(buf_reserve(out, NUMBER_BUFFER_SIZE), number));
}

static bool add_float(struct buf *out, struct field value)
{
	double number;

	if (!parse_double(value.text, value.length, &number))
		return false;
	canonical_encode_double(out, number);
	return true;
}

struct field trim_fraction_zeros(struct field number)
{
	if (!memchr(number.text, '.', number.length))
		return number;
	while (number.text[number.length - 1] == '0')
		number.length--;
	number.length -= number.text[number.length - 1] == '.';
	return number;
}

/* If `d` is halfway between two numbers of that scale, and the nearer to zero is even, rounds down.
 */
static void truncate_even_half(struct decimal *d, int scale)
{
	struct buf *digits = &d->digits;

	if (decimal_count_fraction_digits(d) != scale + 1 ||
	    digits->data[digits->length - 1] != '5')
		return;
	if (digits->length == 1 || (digits->data[digits->length - 2] - '0') % 2 == 0)
		digits->data[digits->length - 1] = '4';
}

static bool add_rounded(const struct canonical_column *column, struct converter *c, struct buf *out,
			struct field value)
{
	/* A cast rounds a float's binary value, not its shortest text. */
	if (column->from.kind == TYPE_FLOAT64) {
		double number;

		if (!parse_double(value.text, value.length, &number))
			return false;
		c->scratch.length = 0;
		buf_printf(&c->scratch, EXACT_DOUBLE_FORMAT, number);
		value = (struct field){c->scratch.data, c->scratch.length};
	}
	if (!decimal_parse(&c->number, value.text, value.length))
		return false;
	decimal_clamp(&c->number, DECIMAL_MAX_PRECISION, column->cast_scale);
	if (column->rounds_half_even)
		truncate_even_half(&c->number, column->scale);
	decimal_clamp(&c->number, DECIMAL_MAX_PRECISION, column->scale);
	buf_add_decimal(out, &c->number, 0);
	return true;
}

static bool add_time(const struct canonical_column *column, struct buf *out, struct field value)
{
	bool from_instant = column->from.kind == TYPE_TIMESTAMP, has_zone;
	int64_t time;

	if (column->from.kind == TYPE_TIME
		    ? !parse_time_of_day(value.text, value.length, &time)
		    : !parse_time(value.text, value.length, &time, &has_zone))
		return false;
	if (from_instant && column->to != TYPE_TIMESTAMP)
		time += zone_get_offset(time);
	else if (!from_instant && column->to == TYPE_TIMESTAMP)
		zone_to_utc(time, &time);
	if (column->to == TYPE_DATE)
		time = time_floor(time, DAY) / DAY;
	buf_advance_to(out, put_int64(buf_reserve(out, NUMBER_BUFFER_SIZE), time));
	return true;
}

/* BigQuery prints a time with a space, three decimals if they suffice, and +00 for Z. */
static void add_time_as_cast(struct buf *out, struct field value)
{
	bool is_instant = value.length > 11 && value.text[value.length - 1] == 'Z';
	size_t length = value.length - is_instant;

	if (length > 7 && value.text[length - 7] == '.' &&
	    !memcmp(value.text + length - 3, "000", 3))
		length -= 3;
	buf_add(out, value.text, length);
	if (is_instant) {
		out->data[out->length - length + 10] = ' ';
		buf_add_text(out, "+00");
	}
}

static ALWAYS_INLINE void add_length_prefixed(struct buf *out, struct field value)
{
	char *to = put_uint64(buf_reserve(out, NUMBER_BUFFER_SIZE + value.length), value.length);

	*to++ = ':';
	buf_advance_to(out, put_bytes(to, value.text, value.length));
}

static bool add_string(const struct canonical_column *column, struct buf *scratch, struct buf *out,
		       struct field value)
{
	if (column->trims) {
		value = trim_fraction_zeros(value);
	} else if (type_kind_is_temporal(column->from.kind) ||
		   memchr(value.text, '\\', value.length)) {
		scratch->length = 0;
		if (type_kind_is_temporal(column->from.kind))
			add_time_as_cast(scratch, value);
		else if (!buf_add_unescaped(scratch, value.text, value.length))
			return false;
		value = (struct field){scratch->data, scratch->length};
	}
	add_length_prefixed(out, value);
	return true;
}

static struct field cast_simple_value(const struct canonical_column *column, struct field value)
{
	if (column->from.kind == TYPE_BOOL && column->to == TYPE_INT64)
		return (struct field){*value.text == 't' ? "1" : "0", 1};
	if (column->from.kind == TYPE_INT64 && column->to == TYPE_BOOL)
		return *value.text == '0' ? (struct field){"false", 5} : (struct field){"true", 4};
	return column->from.kind == TYPE_DECIMAL ? trim_fraction_zeros(value) : value;
}

static bool add_parsed_time(const struct canonical_column *column, struct converter *c,
			    struct buf *out, struct field text)
{
	struct canonical_column parsed = {.from.kind = column->to, .to = column->to};
	int64_t time;

	if (column->to == TYPE_TIMESTAMP && column->is_member)
		return add_time(&parsed, out, text);
	if (column->to == TYPE_TIMESTAMP && parse_time_of_day(text.text, text.length, &time)) {
		parsed.from.kind = TYPE_TIME;
		return column->has_zone && add_time(&parsed, out, text);
	}
	c->has_zone = column->has_zone;
	c->scratch.length = 0;
	return !convert_text(c, &c->scratch, parsed.from, text.text, text.length,
			     column->truncates && column->to == TYPE_DATE) &&
	       add_time(&parsed, out, (struct field){c->scratch.data, c->scratch.length});
}

static bool add_parsed(const struct canonical_column *column, struct converter *c, struct buf *out,
		       struct field text)
{
	size_t start = out->length;

	if (type_kind_is_temporal(column->to))
		return add_parsed_time(column, c, out, text);
	if (column->to == TYPE_FLOAT64)
		return add_float(out, text);
	if (column->scale >= 0)
		return add_rounded(column, c, out, text);
	if (column->to == TYPE_BYTES) {
		buf_add(out, text.text, text.length);
		return is_base64(text.text, text.length);
	}
	if (convert_text(c, out, (struct type){.kind = column->to}, text.text, text.length, false))
		return false;
	return column->is_member || (out->length - start == text.length &&
				     !memcmp(out->data + start, text.text, text.length));
}

void canonical_encode_text(const struct canonical_column *column, struct converter *c,
			   struct buf *out, struct field text)
{
	size_t start = out->length;

	if (column->to == TYPE_STRING) {
		add_length_prefixed(out, text);
	} else if (add_parsed(column, c, out, text)) {
		buf_add_char(out, ',');
	} else {
		out->length = start;
		buf_add_text(out, CANONICAL_UNMATCHED);
	}
}

bool canonical_encode_scalar(const struct canonical_column *column, struct converter *c,
			     struct buf *out, struct field value)
{
	bool is_valid = true;

	if (column->is_absent || field_is_null(value)) {
		buf_add_char(out, CANONICAL_NULL[0]);
	} else if (column->to == TYPE_STRING) {
		return add_string(column, &c->scratch, out, value);
	} else if (column->parses) {
		canonical_encode_text(column, c, out, value);
		return true;
	} else if (column->to == TYPE_FLOAT64) {
		is_valid = add_float(out, value);
	} else if (type_kind_is_temporal(column->to)) {
		is_valid = add_time(column, out, value);
	} else if (column->scale >= 0) {
		is_valid = add_rounded(column, c, out, value);
	} else {
		value = cast_simple_value(column, value);
		buf_add(out, value.text, value.length);
	}
	buf_add_char(out, ',');
	return is_valid;
}
