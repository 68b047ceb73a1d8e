/* Fields into PLAIN values, a column at a time, so that each loop sees one type and its branches
 * repeat. A field is followed by its buffer's slack, so full words may be read. */
#include "base/encode.h"
#include "format/parquet/numbers.h"

#define PREFETCH_ROWS 16

/* Each put_ writes one value and returns its end, or NULL for a bad field. */
typedef char *put_value(char *to, struct field f, const struct parquet_storage *s);

static ALWAYS_INLINE char *put_bool(char *to, struct field f, const struct parquet_storage *s)
{
	static const char words[2][8] = {"false", "true"};
	bool is_true = f.length == 4;

	(void)s;
	*to = is_true;
	return f.length - 4 < 2 && load_up_to_64(f.text, f.length) == load_64(words[is_true])
		       ? to + 1
		       : NULL;
}

static ALWAYS_INLINE int read_two_digits(const char *text)
{
	return text[0] * 10 + text[1] - '0' * 11;
}

/* Reads "2024-01-31 12:00:00" with six digits of fraction or none, and `separator` for the space.
 */
static ALWAYS_INLINE bool read_canonical_time(const char *text, size_t length, char separator,
					      int64_t *time)
{
	const bytes16 min = {'0', '0', '0', '0', '-', '0', '0', '-', '0', '0', (uint8_t)separator,
			     '0', '0', ':', '0', '0'};
	const bytes16 range = {9, 9, 9, 9, 0, 1, 9, 0, 3, 9, 0, 2, 9, 0, 5, 9};
	uint64_t bad = 0, fraction = 0;

	if (length == 26 && text[19] == '.')
		fraction = read_word(text + 20, 6, &bad);
	else if (length != 19)
		return false;
	int year = read_two_digits(text) * 100 + read_two_digits(text + 2),
	    month = read_two_digits(text + 5);
	int day = read_two_digits(text + 8), hour = read_two_digits(text + 11);
	int second = (int)read_word(text + 17, 2, &bad);
	if (bad || VECTOR_MATCHES(vector_load(text) - min > range) || text[16] != ':' ||
	    hour > 23 || second > 59 || !date_is_valid(year, month, day))
		return false;
	*time = time_from_date(year, month, day) +
		((hour * 60 + read_two_digits(text + 14)) * 60 + second) * SECOND +
		(int64_t)fraction;
	return true;
}

static ALWAYS_INLINE char *put_micros(char *to, struct field f, const struct parquet_storage *s)
{
	bool is_instant = s->type.kind == TYPE_TIMESTAMP, has_zone;
	int64_t time;

	if (read_canonical_time(f.text, f.length - is_instant, is_instant ? 'T' : ' ', &time) &&
	    (!is_instant || f.text[f.length - 1] == 'Z'))
		return put_64(to, (uint64_t)time);
	if (!parse_time(f.text, f.length, &time, &has_zone) || has_zone != is_instant)
		return NULL;
	return put_64(to, (uint64_t)time);
}

static ALWAYS_INLINE char *put_days(char *to, struct field f, const struct parquet_storage *s)
{
	bool has_zone;
	int64_t time;

	(void)s;
	if (f.length != strlen("2024-01-31") || !parse_time(f.text, f.length, &time, &has_zone))
		return NULL;
	store_32(to, (uint32_t)(time / DAY));
	return to + 4;
}

static ALWAYS_INLINE char *end_array(char *start, char *end)
{
	store_32(start, (uint32_t)(end - start - LENGTH_BYTES));
	return end;
}

static ALWAYS_INLINE char *put_string(char *start, struct field f, const struct parquet_storage *s)
{
	const char *from = f.text, *end = from + f.length;
	char *to = start + LENGTH_BYTES;

	(void)s;
	while (from < end) {
		uint64_t escapes = 0;

#pragma GCC unroll 4
		for (int i = 0; i < 64; i += VECTOR_SIZE) {
			bytes16 v = vector_load(from + i);

			vector_store(to + i, v);
			escapes |= (uint64_t)VECTOR_MATCHES(v == '\\') << i;
		}
		size_t span = escapes ? (size_t)__builtin_ctzll(escapes) : 64;
		if (span >= (size_t)(end - from))
			return end_array(start, to + (end - from));
		from += span;
		to += span;
		if (escapes) {
			to = put_unescaped(to, from, (size_t)(end - from));
			return to ? end_array(start, to) : NULL;
		}
	}
	return end_array(start, to);
}

static ALWAYS_INLINE char *put_time_text(char *to, struct field f, const struct parquet_storage *s)
{
	int64_t time;

	return parse_time_of_day(f.text, f.length, &time) ? put_string(to, f, s) : NULL;
}

static ALWAYS_INLINE char *put_decimal_text(char *to, struct field f,
					    const struct parquet_storage *s)
{
	uint128 ignored;

	if (!read_long_decimal(f.text + (*f.text == '-'), f.text + f.length, s->type, &ignored))
		return NULL;
	return put_string(to, f, s);
}

static ALWAYS_INLINE char *put_decoded(char *start, struct field f, const struct parquet_storage *s)
{
	char *end = put_from_base64(start + LENGTH_BYTES, f.text, f.length);

	(void)s;
	return end ? end_array(start, end) : NULL;
}

static ALWAYS_INLINE const char *parse_fields(put_value *put, struct parquet_storage s,
					      struct column_text in, struct parquet_values *out)
{
	char *to = out->plain.data;
	uint8_t *present = out->present;
	size_t count = 0;

	for (size_t row = 0; row < in.rows; row++) {
		const uint32_t *end = in.ends + row * in.stride;
		uint32_t start = end[-1] + 1;
		struct field f = {in.text + start, *end - start};

		/* A block outgrows the core's cache, and a column's fields are too irregular for
		 * the hardware prefetcher. */
		if (row + PREFETCH_ROWS < in.rows)
			__builtin_prefetch(in.text + end[PREFETCH_ROWS * in.stride - 1]);
		/* A stream that was saved with CRLF. */
		if (unlikely(f.length > 0 && f.text[f.length - 1] == '\r') && in.text[*end] == '\n')
			f.length--;
		bool is_null = field_is_null(f);
		present[row] = !is_null;
		if (is_null)
			continue;
		if (unlikely(!(to = put(to, f, &s))))
			return f.text;
		count++;
	}
	out->count = count;
	buf_advance_to(&out->plain, to);
	return NULL;
}

const char *parquet_parse_values(const struct parquet_storage *s, const struct column_text *in,
				 struct parquet_values *out)
{
	out->plain.length = 0;
	buf_reserve(&out->plain,
		    s->width ? in->rows * s->width : in->rows * LENGTH_BYTES + in->length);
	switch (s->type.kind) {
	case TYPE_BOOL:
		return parse_fields(put_bool, *s, *in, out);
	case TYPE_INT64:
		return parse_fields(put_integer, *s, *in, out);
	case TYPE_FLOAT64:
		return parse_fields(put_float64, *s, *in, out);
	case TYPE_DECIMAL:
		return s->width ? parse_fields(put_decimal, *s, *in, out)
				: parse_fields(put_decimal_text, *s, *in, out);
	case TYPE_BYTES:
		return parse_fields(put_decoded, *s, *in, out);
	case TYPE_DATE:
		return parse_fields(put_days, *s, *in, out);
	case TYPE_TIME:
		return parse_fields(put_time_text, *s, *in, out);
	case TYPE_DATETIME:
	case TYPE_TIMESTAMP:
		return parse_fields(put_micros, *s, *in, out);
	default:
		return parse_fields(put_string, *s, *in, out);
	}
}
