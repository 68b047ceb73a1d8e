/* Matching the candidate rows of both sides by key. */
#pragma once
#include "diff/spill_partitions.h"

/* The differences on this many consecutive rows of the source are in memory at once. */
#define DIFF_SPAN_ROWS ((uint64_t)1 << 20)

enum diff_kind {
	DIFF_SAME,
	DIFF_MISSING,
	DIFF_CHANGED,
	DIFF_DELETED,
	DIFF_DUPLICATED, /* in the target */
	DIFF_AMBIGUOUS,	 /* the source has the key more than once */
	DIFF_PENDING,	 /* a sync has passed this snapshot, or has yet to reach the row */
	DIFF_KIND_COUNT,
};

/* Set `keyless`; the rest starts as 0. */
struct diff_result {
	bool keyless; /* every column is in the key, and a row may have copies */
		      /* By span of the source's rows; the last partition has the deleted rows. */
	struct spill_partitions differences;
	uint64_t counts[DIFF_KIND_COUNT];
	uint64_t soft_deleted_rows; /* of DIFF_DELETED: those with only values to clear */
	bool has_skewed_key;	    /* matching failed because too many rows share a key */
};

/* As spill_partitions_pop(), for the target's rows that the source lacks. */
MUST_CHECK long diff_result_pop_deleted(struct diff_result *result,
					const struct diff_entry **entries, struct error *err);

/* Sizes `candidates` so that each partition of `count` rows fits in memory. */
void candidates_init(struct spill_partitions *candidates, uint64_t count,
		     struct temp_budget *budget);
MUST_CHECK int candidates_add(struct spill_partitions *candidates, const struct diff_entry *entry,
			      struct error *err);
/* Consumes `candidates`, and records each difference in `result`. */
MUST_CHECK int candidates_match(struct spill_partitions *candidates, uint64_t source_row_count,
				struct diff_result *result, struct error *err);
