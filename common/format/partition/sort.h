/* Bring the rows of each partition together, so that one file is open at a time and each partition
 * gets few. Memory and descriptors do not depend on how many rows or partitions there are. */
#pragma once
#include "format/row_digests.h"
#include "stream/chunk_file.h"
#include "stream/reader.h"

/* Lines of one partition. Starts as {0}; release `lines.text`. */
struct partition_block {
	struct lines lines; /* `first` is 0 once they have been sorted */
	char directory[PARTITION_PATH_BUFFER_SIZE];
};

struct sorter;

/* Borrows `in`, whose header has the partition keys, and `digests`, which sees the lines as they
 * come. When `max_temp` bytes are spilled, all of them are returned and sorting restarts.
 */
struct sorter *sorter_new(struct reader *in, struct digests *digests, enum stream_kind kind,
			  size_t block_size, uint64_t max_temp);
/* Like reader_read_lines(). */
MUST_CHECK int sorter_read_block(struct sorter *s, struct partition_block *block,
				 struct error *err);
void sorter_free(struct sorter *s); /* accepts NULL */
