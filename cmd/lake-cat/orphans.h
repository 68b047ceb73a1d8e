/* Recognises a renamed object. An orphan is the records that were read under a name which no longer
 * has them; one object that starts with those records may claim them as already read. */
#pragma once
#include "base/buf.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The first records of an object, as lake-cat writes them. Starts as {0}. */
struct record_prefix {
	uint64_t length, crc;
};

/* Starts as {0}. */
struct orphans {
	struct buf items; /* of struct orphan */
};

/* The search in one object. Starts as {0}; release `matches`. */
struct orphan_search {
	struct record_prefix prefix;
	struct buf matches; /* indexes of orphans, shortest first */
};

void record_prefix_extend(struct record_prefix *prefix, const char *lines, size_t length);
bool record_prefix_equals(struct record_prefix a, struct record_prefix b);

/* `is_claimed` is borrowed. Call orphans_sort() after the last one. */
void orphans_add(struct orphans *orphans, struct record_prefix prefix, atomic_bool *is_claimed);
void orphans_sort(struct orphans *orphans);
/* Takes the next lines of the object. */
void orphans_search_lines(const struct orphans *orphans, struct orphan_search *search,
			  const char *lines, size_t length);
/* Claims the longest unclaimed match, or returns {0}. Thread-safe. */
struct record_prefix orphans_claim_match(const struct orphans *orphans,
					 const struct orphan_search *search);
