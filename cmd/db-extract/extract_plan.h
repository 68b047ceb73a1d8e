/* Everything that is decided before the first row is read. */
#pragma once
#include "extract/column_mapping.h"
#include "extract/mask.h"
#include "extract/watermark.h"
#include "partial_read.h"
#include "protocol/header.h"
#include "source.h"

/* Starts as {0}. */
struct extract_plan {
	const struct extract_options *options;
	struct db *db;
	struct extract_source source;
	struct header header;
	struct column_mapping mapping;
	struct masker *masker; /* NULL unless a column needs it */
	char *fingerprint;
	struct watermark watermark;
	struct key_order order; /* open once extract_plan_open_key_order() has returned 1 */
	struct key_batch batch;
	struct buf filter; /* the cursor's and the batch's */
};

MUST_CHECK int extract_plan_build(struct extract_plan *plan, const struct extract_options *options,
				  struct error *err);
/* Returns 1, or 0 if there is no key to cut the rows by. */
MUST_CHECK int extract_plan_open_key_order(struct extract_plan *plan, struct error *err);
/* The position to save once all `rows` have been seen, to free; NULL without --state. */
struct position *extract_plan_build_position(struct extract_plan *plan, uint64_t rows);
/* Logs the query and the columns, for --dry-run. */
void extract_plan_log(struct extract_plan *plan);
/* Whether --mask or --exclude redacts any column of the range key. */
bool extract_plan_is_key_redacted(const struct extract_plan *plan);
void extract_plan_release(struct extract_plan *plan);
