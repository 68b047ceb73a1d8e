/* Concatenate the chunks of gzip-chunk or to-parquet into one valid file, without recompressing:
 * one gzip member, or all row groups under one Parquet footer. A single chunk passes unchanged. */
#pragma once
#include "format/gzip/gzip.h"
#include "format/parquet/join.h"
#include "protocol/header.h"

/* Starts as {0}, which passes one chunk through. Each function appends the file's next bytes to
 * `out`. Between chunks the caller may move `tail` and `parquet.row_groups` to disk. */
struct joiner {
	bool is_parquet;
	size_t header_size, max_tail_size;
	uint64_t chunk_count, output_size;
	uint64_t chunk_size, chunk_offset;
	uint64_t chunk_base; /* the offset in the file of the chunk's offset 0 */
	struct buf tail;     /* the end of the chunk, which includes its footer */
	struct parquet_join parquet;
	struct gzip_member member;
	unsigned char header[GZIP_HEADER_BYTES];
	/* Set while a gzip chunk is inflated because its footer may understate its length. */
	struct length_counter *length_counter;
	uint64_t inflated_length;
};

void joiner_init(struct joiner *joiner, const struct header *header);
MUST_CHECK int joiner_begin_chunk(struct joiner *joiner, uint64_t size, struct buf *out,
				  struct error *err);
MUST_CHECK int joiner_add_bytes(struct joiner *joiner, const char *data, size_t length,
				struct buf *out, struct error *err);
MUST_CHECK int joiner_finish(struct joiner *joiner, struct buf *out, struct error *err);
void joiner_release(struct joiner *joiner);
