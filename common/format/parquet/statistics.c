/* The minimum and maximum value of a column, by which readers skip row groups. A bound that is too
 * tight loses rows without an error, so an uncertain bound is omitted. */
#include "format/parquet/internal.h"

#define SIGN ((uint64_t)1 << 63)
#define INFINITY_BITS ((uint64_t)0x7ff << 52)

/* The first eight bytes of a value, as a number that sorts as the value does. */
static ALWAYS_INLINE uint64_t get_sort_key(enum parquet_physical_type physical, const char *value,
					   size_t length)
{
	uint64_t word = load_up_to_64(value, length);

	switch (physical) {
	case INT32:
		return word << 32 ^ SIGN;
	case INT64:
		return word ^ SIGN;
	case DOUBLE:
		return word & SIGN ? ~word : word | SIGN;
	case FIXED_ARRAY:
		return __builtin_bswap64(word) ^ SIGN;
	default:
		return __builtin_bswap64(word);
	}
}

struct bound_candidate {
	uint64_t key;
	const char *value;
	size_t length;
};

static ALWAYS_INLINE bool is_before(struct bound_candidate a, struct bound_candidate b)
{
	if (a.key != b.key)
		return a.key < b.key;
	int order = memcmp(a.value, b.value, MIN(a.length, b.length));
	return order ? order < 0 : a.length < b.length;
}

static ALWAYS_INLINE struct bound_candidate make_candidate(enum parquet_physical_type physical,
							   const char *value, size_t length)
{
	return (struct bound_candidate){get_sort_key(physical, value, length), value, length};
}

static void set_bound(struct parquet_bound *bound, struct bound_candidate c)
{
	bound->length =
		(uint8_t)(c.length < sizeof(bound->bytes) ? c.length : sizeof(bound->bytes));
	memcpy(bound->bytes, c.value, bound->length);
}

static void widen_bounds(struct parquet_bounds *b, enum parquet_physical_type physical,
			 struct bound_candidate min, struct bound_candidate max)
{
	if (!b->has_values || is_before(min, make_candidate(physical, b->min.bytes, b->min.length)))
		set_bound(&b->min, min);
	if (!b->has_values || is_before(make_candidate(physical, b->max.bytes, b->max.length), max))
		set_bound(&b->max, max);
	b->has_values = true;
}

static ALWAYS_INLINE void add_values(struct parquet_bounds *b, enum parquet_physical_type physical,
				     size_t width, const struct buf *plain)
{
	const char *at = plain->data, *end = at + plain->length;
	size_t prefix = width ? 0 : LENGTH_BYTES;
	struct bound_candidate min =
		make_candidate(physical, at + prefix, get_plain_size(width, at) - prefix);
	struct bound_candidate max = min;

	for (; at < end; at += get_plain_size(width, at)) {
		struct bound_candidate c =
			make_candidate(physical, at + prefix, get_plain_size(width, at) - prefix);

		if (is_before(c, min))
			min = c;
		else if (is_before(max, c))
			max = c;
	}
	widen_bounds(b, physical, min, max);
}

void parquet_bounds_count_nans(struct parquet_bounds *b, const struct parquet_storage *s,
			       const struct buf *plain)
{
	if (s->physical != DOUBLE)
		return;
	for (size_t offset = 0; offset < plain->length; offset += sizeof(double))
		b->nan_count += (load_64(plain->data + offset) & ~SIGN) > INFINITY_BITS;
}

void parquet_bounds_add_values(struct parquet_bounds *b, const struct parquet_storage *s,
			       const struct buf *plain)
{
	if (plain->length == 0)
		return;
	if (s->physical == INT64)
		add_values(b, INT64, 8, plain);
	else if (s->physical == DOUBLE)
		add_values(b, DOUBLE, 8, plain);
	else if (s->physical == BOOLEAN)
		add_values(b, BOOLEAN, 1, plain);
	else if (s->physical == BYTE_ARRAY)
		add_values(b, BYTE_ARRAY, 0, plain);
	else
		add_values(b, s->physical, s->width, plain);
}

void parquet_bounds_merge(struct parquet_bounds *b, const struct parquet_storage *s,
			  const struct parquet_bounds *other)
{
	b->nan_count += other->nan_count;
	if (other->has_values)
		widen_bounds(b, s->physical,
			     make_candidate(s->physical, other->min.bytes, other->min.length),
			     make_candidate(s->physical, other->max.bytes, other->max.length));
}

static bool is_continuation(char c)
{
	return (c & 0xc0) == 0x80;
}

static void truncate_bound(struct parquet_bound *bound, bool is_text)
{
	bound->length = BOUND_BYTES;
	while (is_text && is_continuation(bound->bytes[bound->length]))
		bound->length--;
}

/* Makes a truncated bound greater than all that starts with it. Text stays UTF-8. */
static bool increment_bound(struct parquet_bound *bound, bool is_text)
{
	for (; bound->length > 0; bound->length--) {
		uint8_t *last = (uint8_t *)&bound->bytes[bound->length - 1];
		bool ends_character = !is_continuation((char)last[1]);

		if (is_text ? ends_character && *last != 0x7f && *last != 0xbf : *last != 0xff) {
			++*last;
			return true;
		}
	}
	return false;
}

/* Readers disagree on where NaN sorts, and the format requires both zeros within the bounds. */
static bool normalize_double_bounds(struct parquet_bound *min, struct parquet_bound *max)
{
	uint64_t low = load_64(min->bytes) & ~SIGN, high = load_64(max->bytes) & ~SIGN;

	if (low == 0)
		store_64(min->bytes, SIGN);
	if (high == 0)
		store_64(max->bytes, 0);
	return low <= INFINITY_BITS && high <= INFINITY_BITS;
}

static void write_min_max(const struct parquet_bounds *b, const struct parquet_storage *s,
			  struct thrift_writer *t)
{
	enum { MAX_VALUE = 5, MIN_VALUE, IS_MAX_EXACT, IS_MIN_EXACT };
	struct parquet_bound min = b->min, max = b->max;
	bool is_text = s->type.kind != TYPE_BYTES;

	if (!b->has_values || (s->physical == DOUBLE && !normalize_double_bounds(&min, &max)))
		return;
	if (min.length > BOUND_BYTES)
		truncate_bound(&min, is_text);
	if (max.length > BOUND_BYTES) {
		truncate_bound(&max, is_text);
		if (!increment_bound(&max, is_text))
			return;
	}
	thrift_write_binary(t, MAX_VALUE, max.bytes, max.length);
	thrift_write_binary(t, MIN_VALUE, min.bytes, min.length);
	thrift_write_bool(t, IS_MAX_EXACT, b->max.length <= BOUND_BYTES);
	thrift_write_bool(t, IS_MIN_EXACT, b->min.length <= BOUND_BYTES);
}

void parquet_bounds_write(const struct parquet_bounds *b, const struct parquet_storage *s,
			  struct thrift_writer *t)
{
	enum { NAN_COUNT = 9 };

	write_min_max(b, s, t);
	if (s->physical == DOUBLE)
		thrift_write_i64(t, NAN_COUNT, (int64_t)b->nan_count);
}
