#include "gzip_format.h"

#include "base/memory.h"
#include "format/gzip/gzip.h"

struct gzip_encoder {
	struct deflater *deflater;
	struct gzip_block block;
	size_t rows;
};

struct gzip_writer {
	struct chunk_file *file;
	struct gzip_member member;
	struct buf frame;
};

static size_t choose_block_size(const struct schema *schema)
{
	(void)schema;
	return 512 * KIB;
}

static void *encoder_new(const struct header *header, int level)
{
	struct gzip_encoder *e = xcalloc(1, sizeof(*e));

	(void)header;
	e->deflater = deflater_new(level);
	return e;
}

static int encode_block(void *encoder, const struct lines *lines, struct error *err)
{
	struct gzip_encoder *e = encoder;

	e->rows = lines->count;
	return deflater_compress_block(e->deflater, lines->text.data, lines->text.length, &e->block,
				       err);
}

static void encoder_free(void *encoder)
{
	struct gzip_encoder *e = encoder;

	deflater_free(e->deflater);
	buf_release(&e->block.deflated);
	free(e);
}

static void *gzip_writer_new(const struct header *header, struct chunk_file *file)
{
	struct gzip_writer *c = xcalloc(1, sizeof(*c));

	(void)header;
	c->file = file;
	return c;
}

static int add_frame(struct gzip_writer *c, struct error *err)
{
	size_t length = c->frame.length;

	c->frame.length = 0;
	return chunk_file_add(c->file, c->frame.data, length, err);
}

static int flush_file(void *writer, struct error *err)
{
	struct gzip_writer *c = writer;

	if (c->file->rows == 0)
		return 0;
	gzip_add_footer(&c->frame, &c->member);
	c->member = (struct gzip_member){0};
	return add_frame(c, err) < 0 ? -1 : chunk_file_send(c->file, err);
}

static int write_block(void *writer, void *encoder, struct error *err)
{
	struct gzip_writer *c = writer;
	const struct gzip_encoder *e = encoder;
	const struct buf *data = &e->block.deflated;
	bool is_full = chunk_file_get_size(c->file) + data->length + GZIP_FRAME_BYTES >
			       chunk_file_get_target_size(c->file) ||
		       c->member.uncompressed_length + e->block.uncompressed_length >
			       GZIP_MAX_CHUNK_LENGTH;

	if (is_full && flush_file(c, err) < 0)
		return -1;
	if (c->file->rows == 0)
		gzip_add_header(&c->frame);
	gzip_member_add_block(&c->member, &e->block);
	c->file->rows += e->rows;
	return add_frame(c, err) < 0 ? -1 : chunk_file_add(c->file, data->data, data->length, err);
}

static void gzip_writer_free(void *writer)
{
	struct gzip_writer *c = writer;

	buf_release(&c->frame);
	free(c);
}

const struct chunk_format gzip_format = {
	.name = CHUNKS_NDJSON_GZIP,
	.input = STREAM_NDJSON,
	.block_size = choose_block_size,
	.encoder_new = encoder_new,
	.encode = encode_block,
	.encoder_free = encoder_free,
	.writer_new = gzip_writer_new,
	.write = write_block,
	.flush = flush_file,
	.writer_free = gzip_writer_free,
};
