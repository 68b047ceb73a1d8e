#include "diff/canonical_json.h"

#include "base/decimal.h"
#include "base/number.h"
#include "diff/canonical_scalar.h"

#include <errno.h>
#include <math.h>

struct member_hash {
	uint64_t step, subtree;
	size_t index;
};

struct json_hasher {
	struct json_scan scan;
	struct buf text;    /* the input of the next hash */
	struct buf members; /* a stack of struct member_hash, for the objects that are open */
	struct decimal number;
};

static void start_text(struct json_hasher *h, uint64_t prefix)
{
	h->text.length = 0;
	buf_advance_to(&h->text, put_uint64(buf_reserve(&h->text, NUMBER_BUFFER_SIZE), prefix));
	buf_add_char(&h->text, ':');
}

static uint64_t finish_hash(const struct json_hasher *h, int hex_digits)
{
	return canonical_hash_text(h->text.data, h->text.length) >> (64 - 4 * hex_digits);
}

static bool is_64_bit_integer(struct json_span number)
{
	int64_t value;
	char *end;

	if (*number.text == '-')
		return parse_int64(number.text, number.length, &value);
	errno = 0;
	return strtoull(number.text, &end, 10) && !errno && end == number.text + number.length;
}

/* JSON keeps 64-bit integers exactly, and any other number as the nearest double. */
static bool add_number(struct json_hasher *h, struct json_span number)
{
	char shortest[NUMBER_BUFFER_SIZE];
	double value;

	if (!parse_double(number.text, number.length, &value))
		return false;
	if (fabs(value) < 0x1p53 || fabs(value) > 0x1p64) {
		canonical_encode_double(&h->text, value);
		return isfinite(value);
	}
	if (!is_64_bit_integer(number))
		number = (struct json_span){shortest,
					    (size_t)(put_double(shortest, value) - shortest)};
	if (!decimal_parse(&h->number, number.text, number.length))
		return false;
	buf_add_decimal(&h->text, &h->number, 0);
	return true;
}

static const char *add_scalar(struct json_hasher *h, const char *at)
{
	const char *end = json_skip_value(&h->scan, at, 0);

	if (!end)
		return NULL;
	struct json_span value = {at, (size_t)(end - at)};
	if (*at == '"') {
		buf_add_char(&h->text, '"');
		return buf_add_json_unescaped(&h->text, value) ? end : NULL;
	}
	if (*at <= '9')
		return add_number(h, value) ? end : NULL;
	buf_add(&h->text, value.text, value.length);
	return end;
}

static int compare_members(const void *left, const void *right)
{
	const struct member_hash *a = left, *b = right;

	if (a->step != b->step)
		return a->step < b->step ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

/* Pops `count` members, and combines the first of each name. */
static uint64_t pop_members(struct json_hasher *h, size_t count)
{
	uint64_t hash = 0;

	if (count == 0)
		return 0;
	h->members.length -= count * sizeof(struct member_hash);
	struct member_hash *members = (void *)(h->members.data + h->members.length);
	qsort(members, count, sizeof(*members), compare_members);
	for (size_t i = 0; i < count; i++)
		if (i == 0 || members[i].step != members[i - 1].step)
			hash ^= members[i].subtree;
	return hash;
}

static const char *hash_node(struct json_hasher *h, const char *at, int depth, uint64_t path,
			     uint64_t *hash);

static const char *hash_members(struct json_hasher *h, const char *at, int depth, uint64_t path,
				uint64_t *hash)
{
	size_t count = 0;
	bool more;

	for (at = json_enter(&h->scan, at, '}', &more); more;
	     at = json_advance(&h->scan, at, '}', &more)) {
		struct member_hash member = {.index = count++};
		struct json_span name;

		start_text(h, (uint64_t)depth);
		if (!(at = json_read_name(&h->scan, at, &name)) ||
		    !buf_add_json_unescaped(&h->text, name))
			return NULL;
		member.step = finish_hash(h, STEP_HEX_DIGITS);
		if (!(at = hash_node(h, at, depth, path + member.step, &member.subtree)))
			return NULL;
		buf_add(&h->members, &member, sizeof(member));
	}
	*hash ^= pop_members(h, count);
	return at;
}

static uint64_t hash_index(struct json_hasher *h, int depth, uint64_t index)
{
	start_text(h, (uint64_t)depth);
	buf_advance_to(&h->text, put_uint64(buf_reserve(&h->text, NUMBER_BUFFER_SIZE), index));
	return finish_hash(h, STEP_HEX_DIGITS);
}

static const char *hash_elements(struct json_hasher *h, const char *at, int depth, uint64_t path,
				 uint64_t *hash)
{
	uint64_t index = 0;
	bool more;

	for (at = json_enter(&h->scan, at, ']', &more); more;
	     at = json_advance(&h->scan, at, ']', &more))
		if (!(at = hash_node(h, at, depth, path + hash_index(h, depth, index++), hash)))
			return NULL;
	return at;
}

/* XORs the node at `at` and its descendants into `hash`. Returns the node's end, or NULL. */
static const char *hash_node(struct json_hasher *h, const char *at, int depth, uint64_t path,
			     uint64_t *hash)
{
	bool is_container = *at == '{' || *at == '[';

	start_text(h, path);
	if (is_container)
		buf_add_char(&h->text, *at);
	else if (!(at = add_scalar(h, at)))
		return NULL;
	*hash ^= finish_hash(h, NODE_HEX_DIGITS);
	if (!is_container)
		return at;
	if (depth == JSON_MAX_DEPTH)
		return NULL;
	if (*at == '{')
		return hash_members(h, at, depth + 1, path, hash);
	return hash_elements(h, at, depth + 1, path, hash);
}

bool canonical_encode_json(struct buf *out, struct json_span text)
{
	struct json_hasher h = {.scan.end = text.text + text.length};
	uint64_t hash = 0;
	const char *end = hash_node(&h, json_skip_whitespace(&h.scan, text.text), 0,
				    hash_index(&h, 0, 0), &hash);
	bool is_valid = end && json_skip_whitespace(&h.scan, end) == h.scan.end;

	if (is_valid)
		buf_advance_to(out, put_uint64(buf_reserve(out, NUMBER_BUFFER_SIZE), hash));
	buf_release(&h.text);
	buf_release(&h.members);
	buf_release(&h.number.digits);
	return is_valid;
}
