/* Merge the footers of files that parquet_writer wrote with one schema. */
#pragma once
#include "base/buf.h"
#include "protocol/schema.h"

#include <stdint.h>

#define PARQUET_MAGIC "PAR1"

/* Starts as {0}; release `row_groups`. */
struct parquet_join {
	struct buf row_groups; /* Thrift structs, with offsets in the joined file */
	uint64_t row_group_count, row_count;
	/* Offsets in the last tail of the fields before num_rows, and of those after row_groups. */
	size_t prefix_start, prefix_end, suffix_start, suffix_end;
};

/* The maximum size of what follows the last row group in a file of parquet_writer. */
size_t parquet_get_max_footer_size(const struct schema *schema);
/* `tail` is the end of a file whose offset 0 is at `base` in the joined file. Sets `data_length`
 * to the number of bytes before the footer. Returns false for an invalid footer. */
bool parquet_join_add_footer(struct parquet_join *join, const struct buf *tail, uint64_t base,
			     size_t *data_length);
/* `tail` is that of the last parquet_join_add_footer(). */
void parquet_join_write_footer(const struct parquet_join *join, const struct buf *tail,
			       struct buf *out);
