/* The source's rows: hashed once, and spooled compressed until the differences are known. */
#pragma once
#include "diff/match.h"
#include "diff/row_hash.h"
#include "stream/reader.h"

/* Set the first group; the rest starts as 0. */
struct source_spool {
	struct temp_budget *budget;
	bool predicts_size; /* from the budget's row count, to fail early */

	struct spool rows;
	uint64_t row_count;
};

/* Reads the input through its end marker, and sums each bucket. A `thread_count` of 0 chooses by
 * the CPU count. */
MUST_CHECK int source_spool_read(struct source_spool *source, struct reader *in,
				 const struct row_hasher *hasher, struct bucket_table *table,
				 size_t thread_count, struct error *err);
/* Puts the rows of the buckets that differ in `candidates`. */
MUST_CHECK int source_spool_add_candidates(const struct source_spool *source,
					   const struct bucket_table *table,
					   struct spill_partitions *candidates, struct error *err);

/* `line` has no newline, but one follows it. */
typedef int source_visitor(void *context, enum diff_kind kind, struct field line,
			   struct error *err);
/* Visits each row that has a difference, in the order of the input. */
MUST_CHECK int source_spool_visit_differences(const struct source_spool *source,
					      struct diff_result *result, source_visitor *visit,
					      void *context, struct error *err);
