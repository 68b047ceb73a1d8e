/* Remove columns from the footer of a file that to-parquet wrote. Their pages stay, unreferenced.
 */
#pragma once
#include "base/buf.h"

#include <stdbool.h>

/* `tail` is the end of the file, with all its footer. `omitted` has `column_count` flags.
 * Returns false for an invalid footer. */
bool parquet_omit_columns(struct buf *tail, const bool *omitted, size_t column_count);
