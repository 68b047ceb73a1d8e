/* SQL that parses a string, whose type nobody declared, as the type that the target's column has.
 * Times are read as parse_time() reads them. */
#pragma once
#include "bigquery/cast.h"

bool bq_text_cast_exists(const json_t *to);
/* Appends an expression for `value` as the type of `to`, which is NULL unless that is exact. */
void bq_text_cast_add(struct buf *sql, const char *value, const json_t *to,
		      const struct cast_context *context);
/* The remedy for a value that is not exact. */
const char *bq_text_cast_get_hint(const json_t *to);
/* Appends a STRING expression that is equal for all spellings of one time, or else is `value`. */
void bq_text_cast_add_normalized(struct buf *sql, const char *value);
