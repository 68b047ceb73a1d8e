/* The distinct values of a column, in a table with open addressing. */
#include "format/parquet/internal.h"

#include "base/memory.h"

#define INITIAL_SLOT_COUNT 16
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15U

struct dictionary_slot {
	uint64_t hash;
	uint32_t start;
	uint32_t entry; /* from 1 */
};

/* Values of one size, up to eight bytes, are equal if their hashes are. */
static ALWAYS_INLINE uint64_t hash_value(const char *value, size_t size)
{
	uint64_t hash = 0;

	for (; size > 8; value += 8, size -= 8) {
		hash = (hash ^ load_64(value)) * HASH_MULTIPLIER;
		hash ^= hash >> 32;
	}
	hash ^= load_up_to_64(value, size);
	return (hash ^ hash >> 32) * HASH_MULTIPLIER;
}

static ALWAYS_INLINE size_t get_first_slot(const struct parquet_dictionary *d, uint64_t hash)
{
	return (size_t)((hash >> 32) * d->slot_count >> 32);
}

static void grow_slots(struct parquet_dictionary *d)
{
	struct dictionary_slot *old = d->slots;
	size_t old_count = d->slot_count;

	d->slot_count = old_count ? 2 * old_count : INITIAL_SLOT_COUNT;
	d->slots = xcalloc(d->slot_count, sizeof(*d->slots));
	for (size_t i = 0; old && i < old_count; i++) {
		if (!old[i].entry)
			continue;
		size_t at = get_first_slot(d, old[i].hash);
		while (d->slots[at].entry)
			at = (at + 1) & (d->slot_count - 1);
		d->slots[at] = old[i];
	}
	free(old);
}

static ALWAYS_INLINE struct dictionary_slot *find_slot(const struct parquet_dictionary *d,
						       size_t width, const char *value, size_t size,
						       uint64_t hash)
{
	for (size_t at = get_first_slot(d, hash);; at = (at + 1) & (d->slot_count - 1)) {
		struct dictionary_slot *slot = &d->slots[at];

		if (!slot->entry)
			return slot;
		const char *known = d->plain.data + slot->start;
		if (slot->hash == hash &&
		    ((width && width <= 8) ||
		     (get_plain_size(width, known) == size && memcmp(known, value, size) == 0)))
			return slot;
	}
}

static ALWAYS_INLINE bool add_values(struct parquet_dictionary *d, size_t width, const char *plain,
				     size_t count, size_t max, uint16_t *indexes)
{
	for (size_t i = 0; i < count; i++) {
		size_t size = get_plain_size(width, plain);
		uint64_t hash = hash_value(plain, size);
		struct dictionary_slot *slot = find_slot(d, width, plain, size, hash);

		if (unlikely(!slot->entry)) {
			if (d->count >= max)
				return false;
			*slot = (struct dictionary_slot){hash, (uint32_t)d->plain.length,
							 (uint32_t)++d->count};
			buf_add(&d->plain, plain, size);
		}
		indexes[i] = (uint16_t)(slot->entry - 1);
		plain += size;
		if (unlikely(3 * d->count > d->slot_count))
			grow_slots(d);
	}
	return true;
}

bool parquet_dictionary_add(struct parquet_dictionary *d, size_t width, const char *plain,
			    size_t count, size_t max, uint16_t *indexes)
{
	if (max > DICTIONARY_MAX_ENTRIES)
		max = DICTIONARY_MAX_ENTRIES;
	if (!d->slots)
		grow_slots(d);
	if (width == 8)
		return add_values(d, 8, plain, count, max, indexes);
	return add_values(d, width, plain, count, max, indexes);
}

size_t parquet_dictionary_get_size(const struct parquet_dictionary *d)
{
	return d->plain.length + d->slot_count * sizeof(*d->slots);
}

void parquet_dictionary_release(struct parquet_dictionary *d)
{
	buf_release(&d->plain);
	free(d->slots);
	*d = (struct parquet_dictionary){0};
}
