#include "format/joiner.h"

#include "base/memory.h"
#include "format/gzip/gunzip.h"

#include <inttypes.h>

struct length_counter {
	struct gunzip gunzip;
	struct buf inflated;
};

void joiner_init(struct joiner *joiner, const struct header *header)
{
	joiner->is_parquet = strcmp(header->format, CHUNKS_PARQUET) == 0;
	joiner->header_size = joiner->is_parquet ? strlen(PARQUET_MAGIC) : GZIP_HEADER_BYTES;
	joiner->max_tail_size = joiner->is_parquet ? parquet_get_max_footer_size(&header->schema)
						   : GZIP_FOOTER_BYTES;
}

static void free_length_counter(struct joiner *joiner)
{
	if (!joiner->length_counter)
		return;
	gunzip_release(&joiner->length_counter->gunzip);
	buf_release(&joiner->length_counter->inflated);
	free(joiner->length_counter);
	joiner->length_counter = NULL;
}

static int count_inflated_bytes(void *context, struct error *err)
{
	struct joiner *joiner = context;

	(void)err;
	joiner->inflated_length += joiner->length_counter->inflated.length;
	joiner->length_counter->inflated.length = 0;
	return 0;
}

/* Combining CRCs needs the length of each chunk after the first. */
static int start_length_counter(struct joiner *joiner, struct error *err)
{
	if (joiner->is_parquet || joiner->chunk_count == 1 || gzip_has_exact_length(joiner->header))
		return 0;
	struct length_counter *counter = joiner->length_counter = xcalloc(1, sizeof(*counter));
	counter->gunzip = (struct gunzip){
		.out = &counter->inflated, .drain = count_inflated_bytes, .context = joiner};
	return gunzip_add(&counter->gunzip, (const char *)joiner->header, joiner->header_size, err);
}

static void emit_bytes(struct joiner *joiner, const char *data, size_t length, struct buf *out)
{
	buf_add(out, data, length);
	joiner->output_size += length;
}

static int reject_chunk(const struct joiner *joiner, struct error *err)
{
	error_set(err, ERR_FAILED,
		  "a chunk of %" PRIu64 " bytes has an invalid %s header or footer",
		  joiner->chunk_size, joiner->is_parquet ? "Parquet" : "gzip");
	return error_add_hint(err, "give the chunks as gzip-chunk or to-parquet wrote them");
}

/* Emits the data in `tail` and records its footer. */
static int strip_footer(struct joiner *joiner, struct buf *out, struct error *err)
{
	struct gzip_block block = {0};
	size_t data_length = 0;

	if (joiner->is_parquet) {
		if (!parquet_join_add_footer(&joiner->parquet, &joiner->tail, joiner->chunk_base,
					     &data_length))
			return reject_chunk(joiner, err);
	} else {
		if (!gzip_parse_frame(joiner->header, &joiner->tail, &block))
			return reject_chunk(joiner, err);
		if (joiner->inflated_length)
			block.uncompressed_length = joiner->inflated_length;
		gzip_member_add_block(&joiner->member, &block);
	}
	emit_bytes(joiner, joiner->tail.data, data_length, out);
	return 0;
}

int joiner_begin_chunk(struct joiner *joiner, uint64_t size, struct buf *out, struct error *err)
{
	if (joiner->chunk_count > 0) {
		if (strip_footer(joiner, out, err) < 0)
			return -1;
		joiner->chunk_base = joiner->output_size - joiner->header_size;
	}
	joiner->chunk_count++;
	joiner->chunk_size = size;
	joiner->chunk_offset = joiner->inflated_length = joiner->tail.length = 0;
	return 0;
}

int joiner_add_bytes(struct joiner *joiner, const char *data, size_t length, struct buf *out,
		     struct error *err)
{
	if (length && joiner->chunk_offset < joiner->header_size) {
		size_t count = MIN(length, joiner->header_size - (size_t)joiner->chunk_offset);

		memcpy(joiner->header + joiner->chunk_offset, data, count);
		if (joiner->chunk_count == 1)
			emit_bytes(joiner, data, count, out);
		joiner->chunk_offset += count;
		data += count;
		length -= count;
		if (joiner->chunk_offset == joiner->header_size &&
		    start_length_counter(joiner, err) < 0)
			return -1;
	}
	uint64_t remaining = joiner->chunk_size - joiner->chunk_offset;
	size_t body_length = (size_t)MIN(length, remaining - MIN(remaining, joiner->max_tail_size));

	emit_bytes(joiner, data, body_length, out);
	buf_add(&joiner->tail, data + body_length, length - body_length);
	joiner->chunk_offset += length;
	if (joiner->length_counter &&
	    gunzip_add(&joiner->length_counter->gunzip, data, length, err) < 0)
		return -1;
	if (joiner->chunk_offset == joiner->chunk_size)
		free_length_counter(joiner);
	return 0;
}

int joiner_finish(struct joiner *joiner, struct buf *out, struct error *err)
{
	if (joiner->chunk_count == 1) {
		emit_bytes(joiner, joiner->tail.data, joiner->tail.length, out);
		return 0;
	}
	if (strip_footer(joiner, out, err) < 0)
		return -1;
	if (joiner->is_parquet)
		parquet_join_write_footer(&joiner->parquet, &joiner->tail, out);
	else
		gzip_add_footer(out, &joiner->member);
	return 0;
}

void joiner_release(struct joiner *joiner)
{
	free_length_counter(joiner);
	buf_release(&joiner->tail);
	buf_release(&joiner->parquet.row_groups);
}
