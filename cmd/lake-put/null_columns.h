/* A JSON member that is null in every record has no type yet. Its placeholder, string, would
 * conflict with other files, so the column is omitted from the table schema, the receipt and each
 * Parquet footer. Engines read columns by name, and give NULL for a file that lacks one. */
#pragma once
#include "lake/table_schema.h"

/* Returns a flag for each column of `schema`, to free, and sets `*remaining` to the columns that
 * are not omitted. Returns NULL if none is omitted. */
bool *omit_null_columns(const struct schema *schema, const struct table_schema *table_schema,
			struct schema *remaining);
