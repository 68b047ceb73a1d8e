/* Filling a RECORD or REPEATED column from JSON text. */
#pragma once
#include "bigquery/field.h"

/* Whether `field` is such a column, and JSON can represent all that is in it. */
bool bq_nested_cast_exists(const json_t *field);
/* Appends the value of `field` that the SQL expression `json`, a STRING, encodes. */
void bq_nested_cast_add(struct buf *sql, const char *json, const json_t *field);
