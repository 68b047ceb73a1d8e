/* Canonical values for a BigQuery table: how each cast (bigquery/cast.h) maps to them, and the
 * GoogleSQL that computes them from the target's columns. */
#pragma once
#include "bigquery/field.h"
#include "diff/canonical_value.h"

/* Returns false if BigQuery's cast from `staged` to `field` cannot be reproduced exactly. */
bool canonical_column_init(struct canonical_column *column, const struct schema *schema,
			   size_t index, const json_t *staged, const json_t *field, bool rounds);
/* Appends an expression for the canonical value of OLD_ROW's value. */
void canonical_add_value_sql(const struct canonical_column *column, struct buf *sql);
/* Appends a condition that OLD_ROW has a value in the column. */
void canonical_add_has_value_sql(const struct canonical_column *column, struct buf *sql);
