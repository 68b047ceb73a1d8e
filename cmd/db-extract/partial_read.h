/* --max-rows: one read as several runs, in the order of the key. Until the last run has ended,
 * the saved position stays the old one, with a `struct partial_read`. */
#pragma once
#include "extract/key_range.h"
#include "protocol/position.h"

/* Starts as {0}. */
struct key_batch {
	const struct partial_read *earlier; /* that this run continues, or NULL; borrowed */
	bool is_unique;
	struct list after, up_to;
	struct buf range; /* the condition on the key */
};

/* Finds the read that the position `saved` (or NULL) has left unfinished. */
void key_batch_resume(struct key_batch *b, const struct position *saved);
/* Ends the batch after `rows` of those for which `filter` holds, or at the end for 0. */
MUST_CHECK int key_batch_limit(struct key_batch *b, const struct key_order *order,
			       const char *filter, int64_t rows, struct error *err);
/* The position to save, to free. `old` is the one that the read began at, and `new` the one that
 * this run has computed, which counts only if it is the first. */
struct position *key_batch_build_position(const struct key_batch *b, const struct position *old,
					  const struct position *new, uint64_t rows);
void key_batch_release(struct key_batch *b);
