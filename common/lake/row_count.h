/* The number of rows in the files that lake-put wrote to a table, or to the run's shard of it. */
#pragma once
#include "lake/table.h"

/* Without a count in the metadata, this downloads every file. */
MUST_CHECK int lake_count_rows(const struct lake_table *table, uint64_t *row_count,
			       struct error *err);
