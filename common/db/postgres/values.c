/* PostgreSQL: the values in a tuple of a binary COPY. */
#include "base/calendar.h"
#include "base/encode.h"
#include "base/memory.h"
#include "base/number.h"
#include "db/postgres/driver.h"
#include "format/json/json_text.h"

#include <endian.h>
#include <inttypes.h>
#include <time.h>

#define POSTGRES_EPOCH (10957 * DAY) /* 2000-01-01 */
#define NUMERIC_HEADER_BYTES 8
#define ARRAY_HEADER_BYTES 12
#define DIMENSION_BYTES 8
#define MAX_DIMENSIONS 6

enum { NULL_SIZE = -1, BAD_SIZE = -2 };
enum { NUMERIC_NEGATIVE = 0x4000, NUMERIC_NAN = 0xc000, NUMERIC_INFINITY = 0xd000 };

static inline int16_t load_int16(const char *from)
{
	uint16_t value;

	memcpy(&value, from, sizeof(value));
	return (int16_t)be16toh(value);
}

static inline int32_t load_int32(const char *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return (int32_t)be32toh(value);
}

static inline int64_t load_int64(const char *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return (int64_t)be64toh(value);
}

static inline struct db_value make_text_value(enum db_value_kind value_kind, const char *start,
					      const char *end)
{
	return (struct db_value){
		.kind = value_kind, .length = (uint32_t)(end - start), .text = start};
}

static struct db_value make_string_value(enum db_value_kind value_kind, const char *word)
{
	return make_text_value(value_kind, word, word + strlen(word));
}

/* Digits in base 10000, of which the first has the weight given. */
static struct db_value decode_numeric(struct buf *formatted, const char *data, size_t length)
{
	int count = (int)((length - NUMERIC_HEADER_BYTES) / 2), weight = load_int16(data + 2);
	int sign = (uint16_t)load_int16(data + 4), scale = (uint16_t)load_int16(data + 6);
	const char *digits = data + NUMERIC_HEADER_BYTES;

	if (unlikely(sign == NUMERIC_NAN))
		return make_string_value(DB_DECIMAL, "NaN");
	if (unlikely(sign > NUMERIC_NAN))
		return make_string_value(DB_DECIMAL,
					 sign == NUMERIC_INFINITY ? "Infinity" : "-Infinity");
	char *start = buf_reserve(formatted,
				  4 * (size_t)abs(weight) + (size_t)scale + NUMBER_BUFFER_SIZE);
	char *to = start + (sign == NUMERIC_NEGATIVE);
	*start = '-';
	to = put_uint64(to, weight >= 0 && count > 0 ? (uint16_t)load_int16(digits) : 0);
	char *point = to + 4 * (ptrdiff_t)(weight > 0 ? weight : 0);
	for (int i = weight >= 0 ? 1 : weight + 1; to < point + scale + (scale > 0); i++) {
		if (to == point)
			*to++ = '.';
		to = put_4_digits(to,
				  i >= 0 && i < count
					  ? (uint16_t)load_int16(digits + 2 * (ptrdiff_t)i) % 10000U
					  : 0);
	}
	return make_text_value(DB_DECIMAL, start, point + scale + (scale > 0));
}

static struct db_value decode_uuid(struct buf *formatted, const char *data)
{
	char *to = buf_reserve(formatted, 36), hex[32];

	put_hex(hex, data, 16);
	memcpy(to, hex, 8);
	memcpy(to + 9, hex + 8, 4);
	memcpy(to + 14, hex + 12, 4);
	memcpy(to + 19, hex + 16, 4);
	memcpy(to + 24, hex + 20, 12);
	to[8] = to[13] = to[18] = to[23] = '-';
	return make_text_value(DB_FORMATTED, to, to + 36);
}

/* `count` is in `unit`s since 2000, and outside the years 1 to 9999. */
COLD static struct db_value decode_out_of_range_time(struct buf *formatted, enum type_kind kind,
						     int64_t count, int64_t unit)
{
	enum db_value_kind value_kind = count < 0 ? DB_TOO_EARLY : DB_TOO_LATE;
	int64_t infinite = unit == DAY ? INT32_MAX : INT64_MAX, per_day = DAY / unit;
	struct buf text = *formatted;
	struct tm day;

	if (count == infinite || count == -infinite - 1)
		return make_string_value(value_kind, count < 0 ? "-infinity" : "infinity");
	int64_t since_midnight = (count % per_day + per_day) % per_day;
	int64_t days = count / per_day - (count % per_day < 0);
	time_t seconds = (days + POSTGRES_EPOCH / DAY) * (DAY / SECOND);
	int year = gmtime_r(&seconds, &day) ? day.tm_year + 1900 : 0;
	buf_printf(&text, "%04d-%02d-%02d", year > 0 ? year : 1 - year, day.tm_mon + 1,
		   day.tm_mday);
	if (kind != TYPE_DATE) {
		buf_add_char(&text, kind == TYPE_TIMESTAMP ? 'T' : ' ');
		buf_advance_to(&text, put_time_of_day(buf_reserve(&text, TIME_BUFFER_SIZE),
						      since_midnight));
	}
	buf_printf(&text, "%s%s", kind == TYPE_TIMESTAMP ? "Z" : "", year > 0 ? "" : " BC");
	*formatted = (struct buf){.data = text.data, .capacity = text.capacity};
	return make_text_value(value_kind, text.data, text.data + text.length);
}

static ALWAYS_INLINE struct db_value decode_time(struct buf *formatted, enum type_kind kind,
						 int64_t count, int64_t unit)
{
	if (unlikely(count < (EARLIEST_TIME - POSTGRES_EPOCH) / unit ||
		     count > (LATEST_TIME - POSTGRES_EPOCH) / unit))
		return decode_out_of_range_time(formatted, kind, count, unit);
	return (struct db_value){.kind = DB_TIME, .integer = count * unit + POSTGRES_EPOCH};
}

static ALWAYS_INLINE struct db_value decode_value(const struct postgres *pg,
						  enum postgres_wire_type wire_type,
						  enum type_kind kind, struct buf *formatted,
						  const char *data, size_t length)
{
	struct db_value value = {.kind = DB_INTEGER};

	switch (wire_type) {
	case PG_BOOL:
		return (struct db_value){.kind = DB_BOOL, .integer = *data != 0};
	case PG_INT2:
		value.integer = load_int16(data);
		return value;
	case PG_INT4:
		value.integer = load_int32(data);
		return value;
	case PG_OID:
		value.integer = (uint32_t)load_int32(data);
		return value;
	case PG_INT8:
		value.integer = load_int64(data);
		return value;
	case PG_FLOAT4:
		value.kind = DB_FLOAT;
		memcpy(&value.single, &(int32_t){load_int32(data)}, sizeof(value.single));
		return value;
	case PG_FLOAT8:
		return (struct db_value){.kind = DB_DOUBLE, .integer = load_int64(data)};
	case PG_NUMERIC:
	case PG_MONEY:
		return decode_numeric(formatted, data, length);
	case PG_UUID:
		return decode_uuid(formatted, data);
	case PG_BYTEA:
		return make_text_value(DB_BYTES, data, data + length);
	case PG_DATE:
		return decode_time(formatted, TYPE_DATE, load_int32(data), DAY);
	case PG_TIMESTAMP:
		return decode_time(formatted, kind, load_int64(data), 1);
	case PG_TIME:
		value = (struct db_value){.kind = DB_TIME, .integer = load_int64(data)};
		return (uint64_t)value.integer < DAY ? value
						     : make_string_value(DB_TOO_LATE, "24:00:00");
	case PG_JSONB: /* a version byte, then text */
		return make_text_value(pg->text_kind, data + 1, data + length);
	default:
		return make_text_value(pg->text_kind, data, data + length);
	}
}

/* Reads the size that a value starts with: NULL_SIZE, BAD_SIZE, or a size that is valid for
 * `wire_type`. */
static ALWAYS_INLINE int32_t read_size(const char **at, const char *end,
				       enum postgres_wire_type wire_type)
{
	static const uint8_t min_bytes[PG_AS_TEXT + 1] = {
		[PG_BOOL] = 1,	    [PG_INT2] = 2,
		[PG_INT4] = 4,	    [PG_INT8] = 8,
		[PG_OID] = 4,	    [PG_FLOAT4] = 4,
		[PG_FLOAT8] = 8,    [PG_NUMERIC] = 8,
		[PG_JSONB] = 1,	    [PG_UUID] = 16,
		[PG_DATE] = 4,	    [PG_TIME] = 8,
		[PG_MONEY] = 8,	    [PG_ARRAY] = ARRAY_HEADER_BYTES,
		[PG_TIMESTAMP] = 8,
	};

	if (unlikely(end - *at < 4))
		return BAD_SIZE;
	int32_t size = load_int32(*at);
	*at += 4;
	if (size == NULL_SIZE)
		return size;
	return unlikely(size < min_bytes[wire_type] || size > end - *at) ? BAD_SIZE : size;
}

/* An array on its way to JSON, as to_json() would write it. */
struct array_decoder {
	const char *sizes; /* for each dimension, its size and its first index */
	const char *at, *end;
	int dimensions;
	enum postgres_wire_type wire_type;
	struct buf *json;
};

static void add_json_number(struct buf *json, const char *start, const char *end)
{
	bool is_word = end[-1] > '9'; /* NaN or Infinity */

	if (unlikely(is_word))
		buf_add_json_string(json, start, (size_t)(end - start));
	else
		buf_add(json, start, (size_t)(end - start));
}

static bool add_element(struct postgres *pg, struct array_decoder *a)
{
	int32_t size = read_size(&a->at, a->end, a->wire_type);
	char number[NUMBER_BUFFER_SIZE];

	if (size < 0) {
		buf_add_text(a->json, "null");
		return size == NULL_SIZE;
	}
	struct db_value v =
		decode_value(pg, a->wire_type, TYPE_JSON, &pg->element, a->at, (size_t)size);
	a->at += size;
	if (v.kind == DB_INTEGER)
		buf_advance_to(a->json,
			       put_int64(buf_reserve(a->json, NUMBER_BUFFER_SIZE), v.integer));
	else if (v.kind == DB_BOOL)
		buf_add_text(a->json, v.integer ? "true" : "false");
	else if (v.kind == DB_FLOAT || v.kind == DB_DOUBLE)
		add_json_number(a->json, number,
				v.kind == DB_FLOAT ? put_float(number, v.single)
						   : put_double(number, v.real));
	else if (v.kind == DB_DECIMAL)
		add_json_number(a->json, v.text, v.text + v.length);
	else
		buf_add_json_string(a->json, v.text, v.length);
	return true;
}

static bool add_dimension(struct postgres *pg, struct array_decoder *a, int depth)
{
	int32_t count = load_int32(a->sizes + (ptrdiff_t)DIMENSION_BYTES * depth);

	for (int32_t i = 0; i < count; i++) {
		buf_add_char(a->json, i ? ',' : '[');
		if (!(depth + 1 < a->dimensions ? add_dimension(pg, a, depth + 1)
						: add_element(pg, a)))
			return false;
	}
	buf_add_char(a->json, ']');
	return count > 0;
}

/* The value is DB_NULL if the array is malformed. */
static struct db_value decode_array(struct postgres *pg, size_t index, const char *data,
				    size_t length)
{
	struct array_decoder a = {.sizes = data + ARRAY_HEADER_BYTES,
				  .end = data + length,
				  .dimensions = load_int32(data),
				  .wire_type = pg->columns->items[index].element_wire_type,
				  .json = &pg->formatted[index]};

	if (a.dimensions == 0)
		return make_string_value(DB_FORMATTED, "[]");
	if (a.dimensions < 0 || a.dimensions > MAX_DIMENSIONS ||
	    a.end - a.sizes < (ptrdiff_t)DIMENSION_BYTES * a.dimensions)
		return (struct db_value){.kind = DB_NULL};
	a.at = a.sizes + (ptrdiff_t)DIMENSION_BYTES * a.dimensions;
	a.json->length = 0;
	if (!add_dimension(pg, &a, 0) || a.at != a.end)
		return (struct db_value){.kind = DB_NULL};
	/* A length that is cut here is far over the limit of a row. */
	return make_text_value(pg->text_kind, a.json->data,
			       a.json->data + MIN(a.json->length, UINT32_MAX));
}

static int reject_row(const struct postgres *pg, struct error *err)
{
	return error_set(err, ERR_FAILED, "the server sent a malformed row after row %" PRIu64,
			 pg->rows);
}

int postgres_decode_row(struct postgres *pg, const char *at, const char *end,
			struct db_value *values, size_t *length, struct error *err)
{
	size_t count = pg->columns->count, sum = 0;

	if (unlikely(end - at < 2 || (size_t)load_int16(at) != count))
		return reject_row(pg, err);
	at += 2;
	for (size_t i = 0; i < count; i++) {
		const struct db_column *column = &pg->columns->items[i];
		int32_t size = read_size(&at, end, column->wire_type);

		if (size == NULL_SIZE) {
			values[i] = (struct db_value){.kind = DB_NULL};
			continue;
		}
		if (unlikely(size < 0))
			return reject_row(pg, err);
		struct db_value value =
			column->wire_type == PG_ARRAY
				? decode_array(pg, i, at, (size_t)size)
				: decode_value(pg, column->wire_type, column->type.kind,
					       &pg->formatted[i], at, (size_t)size);
		if (unlikely(value.kind == DB_NULL))
			return reject_row(pg, err);
		sum += value.length;
		values[i] = value;
		at += size;
	}
	*length = sum;
	pg->rows++;
	return at == end ? 1 : reject_row(pg, err);
}
