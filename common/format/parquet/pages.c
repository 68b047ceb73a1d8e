/* Pages: their headers, their compression, and the RLE and bit-packing hybrid. */
#include "format/parquet/internal.h"

#include "base/memory.h"
#include "format/zstd_frame.h"

#define RUN_VALUES 504 /* the longest packed run whose header is one byte */

void parquet_compressor_init(struct parquet_compressor *c, int level)
{
	*c = (struct parquet_compressor){.zstd = require_allocation(ZSTD_createCCtx()),
					 .level = level};
	ZSTD_CCtx_setParameter(c->zstd, ZSTD_c_compressionLevel, level);
}

/* Level 1 with matches that suit the type is as small as level 3, for the work of level 1. Text
 * needs a larger table to find its words, and times that are close share only their high bytes. */
void parquet_compressor_tune(struct parquet_compressor *c, const struct parquet_storage *s)
{
	bool is_time = s->type.kind == TYPE_DATETIME || s->type.kind == TYPE_TIMESTAMP;
	bool is_text = s->physical == BYTE_ARRAY;

	if (c->level != 1)
		return;
	int min_match = is_text ? 6 : 7;
	if (is_time)
		min_match = 4;
	ZSTD_CCtx_setParameter(c->zstd, ZSTD_c_minMatch, min_match);
	ZSTD_CCtx_setParameter(c->zstd, ZSTD_c_hashLog, is_text ? 16 : 13);
}

void parquet_compressor_release(struct parquet_compressor *c)
{
	ZSTD_freeCCtx(c->zstd);
	buf_release(&c->body);
	buf_release(&c->compressed);
}

/* Packs a byte a value into `bits` (1, 2, 4 or 8) a value, with zeros up to a multiple of eight. */
static void add_packed(struct buf *out, const uint8_t *values, size_t count, unsigned bits)
{
	char *to = buf_reserve(out, count + 8);

	for (size_t at = 0; at < count; at += 8, to += bits) {
		uint64_t word = load_up_to_64(values + at, count - at);

		if (bits < 8) {
			word = (word | word >> (8 - bits)) & 0x00ff00ff00ff00ff;
			word = (word | word >> (16 - 2 * bits)) & 0x0000ffff0000ffff;
			word = (word | word >> (32 - 4 * bits)) & 0xffffffff;
		}
		store_64(to, word);
	}
	buf_advance_to(out, to);
}

void parquet_add_bits(struct buf *out, const uint8_t *values, size_t count)
{
	add_packed(out, values, count, 1);
}

/* The values take a byte each, or two if `bits` is 16. */
static void add_hybrid(struct buf *out, const uint8_t *values, size_t count, unsigned bits)
{
	size_t size = bits == 16 ? 2 : 1;

	for (size_t run; count > 0; count -= run, values += run * size) {
		run = MIN(count, RUN_VALUES);
		if (memcmp(values, values + size, (run - 1) * size) == 0) {
			while (count - run >= RUN_VALUES &&
			       memcmp(values, values + run * size, RUN_VALUES * size) == 0)
				run += RUN_VALUES;
			buf_add_varint(out, run << 1);
			buf_add(out, values, size);
			continue;
		}
		size_t groups = (run + 7) / 8;
		buf_add_varint(out, groups << 1 | 1);
		size_t end = out->length + groups * bits;
		add_packed(out, values, run * size, bits / (unsigned)size);
		while (out->length < end)
			buf_add_char(out, 0);
	}
}

void parquet_add_levels(struct buf *out, const uint8_t *present, size_t rows)
{
	size_t start = out->length;

	buf_add(out, &(uint32_t){0}, LENGTH_BYTES);
	add_hybrid(out, present, rows, 1);
	store_32(out->data + start, (uint32_t)(out->length - start - LENGTH_BYTES));
}

void parquet_add_indexes(struct buf *out, uint16_t *indexes, size_t count, size_t entries)
{
	uint8_t *bytes = (uint8_t *)indexes;
	unsigned bits = 1;

	/* zstd finds the patterns in indexes only if they do not straddle bytes. */
	while (entries > (size_t)1 << bits)
		bits *= 2;
	for (size_t i = 0; i < count; i++) {
		if (bits == 16)
			indexes[i] = htole16(indexes[i]);
		else
			bytes[i] = (uint8_t)indexes[i];
	}
	buf_add_char(out, (char)bits);
	add_hybrid(out, bytes, count, bits);
}

static void add_page_header(struct buf *out, const struct parquet_compressor *c,
			    enum parquet_page_type type, enum parquet_encoding encoding,
			    size_t count)
{
	enum {
		TYPE = 1,
		UNCOMPRESSED_SIZE,
		COMPRESSED_SIZE,
		DATA_HEADER = 5,
		DICTIONARY_HEADER = 7
	};
	enum { VALUES = 1, ENCODING, DEFINITION_ENCODING, REPETITION_ENCODING };
	struct thrift_writer t = {.out = out};

	thrift_begin_struct(&t, THRIFT_ITEM);
	thrift_write_i32(&t, TYPE, (int32_t)type);
	thrift_write_i32(&t, UNCOMPRESSED_SIZE, (int32_t)c->body.length);
	thrift_write_i32(&t, COMPRESSED_SIZE, (int32_t)c->compressed.length);
	thrift_begin_struct(&t, type == DATA_PAGE ? DATA_HEADER : DICTIONARY_HEADER);
	thrift_write_i32(&t, VALUES, (int32_t)count);
	thrift_write_i32(&t, ENCODING, (int32_t)encoding);
	if (type == DATA_PAGE) {
		thrift_write_i32(&t, DEFINITION_ENCODING, RLE);
		thrift_write_i32(&t, REPETITION_ENCODING, RLE);
	}
	thrift_end_struct(&t);
	thrift_end_struct(&t);
}

size_t parquet_add_page(struct buf *out, struct parquet_compressor *c, enum parquet_page_type type,
			enum parquet_encoding encoding, size_t count)
{
	size_t start = out->length;

	buf_compress_zstd(&c->compressed, c->zstd, &c->body);
	add_page_header(out, c, type, encoding, count);
	size_t uncompressed = out->length - start + c->body.length;
	buf_add(out, c->compressed.data, c->compressed.length);
	c->body.length = 0;
	return uncompressed;
}
