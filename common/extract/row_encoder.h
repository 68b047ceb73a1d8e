/* From a driver's values to the lines of a row stream: exactly, or as --on-bad-value says. */
#pragma once
#include "extract/column_mapping.h"
#include "extract/mask.h"

struct row_encoder;

/* Borrows its arguments. `masker` is NULL unless a column needs it. */
struct row_encoder *row_encoder_new(const struct column_mapping *mapping, struct masker *masker);
/* Appends one line. `length` is the sum of the values' lengths. */
MUST_CHECK int row_encoder_add_row(struct row_encoder *e, struct buf *out,
				   const struct db_value *values, size_t length, struct error *err);
/* Fails with "SOURCE, row KEY: `why`". Returns -1. */
int row_encoder_reject_row(struct row_encoder *e, const struct db_value *values, const char *reason,
			   struct error *err);
void row_encoder_add_counts(struct row_encoder *e, const struct row_encoder *other);
/* Logs which values were changed, and returns their counts, or NULL if there were none. */
json_t *row_encoder_report_counters(const struct row_encoder *e);
void row_encoder_free(struct row_encoder *e);
