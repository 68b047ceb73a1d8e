/* Catch a filter that passes numbers through doubles, as jq 1.6 and JavaScript do. A number is
 * wide if a double cannot hold it. The filter is lossy if a wide number comes back as its
 * double, and none like it ever comes back exact. */
#pragma once
#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define ROUNDING_SLOT_BITS 17

/* Starts as {0}. One thread may note the input while another notes the output. */
struct rounding {
	bool is_allowed;
	atomic_bool has_sent;
	_Atomic double sent[1 << ROUNDING_SLOT_BITS]; /* the doubles of recent wide numbers */
	/* What came back of long fractions, and of large numbers: Python rounds only the first. */
	struct rounding_result {
		double rounded;
		bool has_exact_number;
	} results[2];
};

/* Each takes complete records, from a `struct buf`. */
void rounding_note_input(struct rounding *r, const char *text, size_t length);
void rounding_note_output(struct rounding *r, const char *text, size_t length);
/* After the last of the output. */
MUST_CHECK int rounding_check(const struct rounding *r, const char *filter, struct error *err);
