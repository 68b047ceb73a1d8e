/* Cut a table into ranges for several connections to read. There are many more ranges than
 * connections, and each has about as many rows, so that no skew leaves one with all the work. */
#pragma once
#include "extract/key_range.h"

/* Set `jobs` and either `blocks` or `order` with `within`; the rest starts as 0. */
struct range_splitter {
	int jobs;
	int64_t blocks; /* of a table that can be read by its rows' addresses */
	const struct key_order *order;
	const char *within;    /* a condition that the key's index serves, or "" */
	int64_t expected_rows; /* or 0 */
	int64_t range_count, rows;
	struct list last;
	bool is_done;
};

/* Adds the next range to the condition `sql` and returns 1, or returns 0 after the last. Together
 * the ranges hold every row once. One thread at a time. */
MUST_CHECK int range_splitter_add_next(struct range_splitter *s, struct buf *sql,
				       struct error *err);
void range_splitter_release(struct range_splitter *s);
