#include "orphans.h"

#include "base/memory.h"

#include <isa-l/crc64.h>
#include <stdlib.h>

/* The bits that a state stores. */
#define CRC_MASK (((uint64_t)1 << 54) - 1)

struct orphan {
	struct record_prefix prefix;
	atomic_bool *is_claimed;
};

void record_prefix_extend(struct record_prefix *prefix, const char *lines, size_t length)
{
	prefix->length += length;
	if (length)
		prefix->crc = crc64_ecma_refl(prefix->crc, (const unsigned char *)lines, length);
}

bool record_prefix_equals(struct record_prefix a, struct record_prefix b)
{
	return a.length == b.length && ((a.crc ^ b.crc) & CRC_MASK) == 0;
}

static int compare_prefixes(struct record_prefix a, struct record_prefix b)
{
	if (a.length != b.length)
		return a.length < b.length ? -1 : 1;
	return ((a.crc & CRC_MASK) > (b.crc & CRC_MASK)) -
	       ((a.crc & CRC_MASK) < (b.crc & CRC_MASK));
}

static int compare_orphans(const void *a, const void *b)
{
	return compare_prefixes(((const struct orphan *)a)->prefix,
				((const struct orphan *)b)->prefix);
}

static size_t count_orphans(const struct orphans *orphans)
{
	return orphans->items.length / sizeof(struct orphan);
}

/* Returns NULL past the end. */
static const struct orphan *get_orphan(const struct orphans *orphans, size_t index)
{
	return index < count_orphans(orphans) ? (const struct orphan *)orphans->items.data + index
					      : NULL;
}

static size_t find_lower_bound(const struct orphans *orphans, struct record_prefix prefix)
{
	const struct orphan *items = (const struct orphan *)orphans->items.data;
	size_t low = 0, high = count_orphans(orphans);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_prefixes(items[middle].prefix, prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void orphans_add(struct orphans *orphans, struct record_prefix prefix, atomic_bool *is_claimed)
{
	const struct orphan orphan = {prefix, is_claimed};

	buf_add(&orphans->items, &orphan, sizeof(orphan));
}

void orphans_sort(struct orphans *orphans)
{
	qsort(buf_get_text(&orphans->items), count_orphans(orphans), sizeof(struct orphan),
	      compare_orphans);
}

void orphans_search_lines(const struct orphans *orphans, struct orphan_search *search,
			  const char *lines, size_t length)
{
	while (length) {
		const struct record_prefix longer = {.length = search->prefix.length + 1};
		const struct orphan *next = get_orphan(orphans, find_lower_bound(orphans, longer));

		if (!next)
			return;
		size_t step = (size_t)MIN(length, next->prefix.length - search->prefix.length);
		record_prefix_extend(&search->prefix, lines, step);
		lines += step;
		length -= step;
		size_t index = find_lower_bound(orphans, search->prefix);
		next = get_orphan(orphans, index);
		if (next && record_prefix_equals(next->prefix, search->prefix))
			buf_add(&search->matches, &index, sizeof(index));
	}
}

struct record_prefix orphans_claim_match(const struct orphans *orphans,
					 const struct orphan_search *search)
{
	const size_t *matches = (const size_t *)search->matches.data;
	const struct orphan *items = (const struct orphan *)orphans->items.data;

	for (size_t i = search->matches.length / sizeof(*matches); i-- > 0;) {
		const struct record_prefix prefix = items[matches[i]].prefix;

		for (size_t j = matches[i];
		     j < count_orphans(orphans) && record_prefix_equals(items[j].prefix, prefix);
		     j++)
			if (!atomic_exchange(items[j].is_claimed, true))
				return prefix;
	}
	return (struct record_prefix){0};
}
