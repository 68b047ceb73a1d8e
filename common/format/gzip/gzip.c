#include "format/gzip/gzip.h"

#include "base/memory.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <stdbool.h>
#define ZLIB_CONST
#include <zlib.h>

#define MAX_ISAL_LEVEL 3

struct deflater {
	int level;
	uint8_t *tables;
	uint32_t tables_size;
	struct isal_zstream isal;
	z_stream zlib;
};

struct deflater *deflater_new(int level)
{
	static const uint32_t table_sizes[] = {0, ISAL_DEF_LVL1_DEFAULT, ISAL_DEF_LVL2_DEFAULT,
					       ISAL_DEF_LVL3_DEFAULT};
	struct deflater *d = xcalloc(1, sizeof(*d));

	d->level = level;
	if (level <= MAX_ISAL_LEVEL) {
		d->tables_size = table_sizes[level];
		d->tables = xmalloc(d->tables_size);
		return d;
	}
	int rc = deflateInit2(&d->zlib, level, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
	return require_allocation(rc == Z_OK ? d : NULL);
}

static bool deflate_with_isal(struct deflater *d, const char *uncompressed, size_t length,
			      struct buf *out, size_t capacity)
{
	struct isal_zstream *s = &d->isal;

	isal_deflate_stateless_init(s);
	s->level = (uint32_t)d->level;
	s->level_buf = d->tables;
	s->level_buf_size = d->tables_size;
	s->flush = FULL_FLUSH;
	s->next_in = (uint8_t *)uncompressed;
	s->avail_in = (uint32_t)length;
	s->next_out = (uint8_t *)buf_reserve(out, capacity);
	s->avail_out = (uint32_t)capacity;
	bool done = isal_deflate_stateless(s) == COMP_OK;
	buf_advance_to(out, (char *)s->next_out);
	return done;
}

static bool deflate_with_zlib(struct deflater *d, const char *uncompressed, size_t length,
			      struct buf *out, size_t capacity)
{
	z_stream *s = &d->zlib;

	deflateReset(s);
	s->next_in = (const Bytef *)uncompressed;
	s->avail_in = (uInt)length;
	s->next_out = (Bytef *)buf_reserve(out, capacity);
	s->avail_out = (uInt)capacity;
	bool done = deflate(s, Z_SYNC_FLUSH) == Z_OK && s->avail_out > 0;
	buf_advance_to(out, (char *)s->next_out);
	return done;
}

int deflater_compress_block(struct deflater *d, const char *uncompressed, size_t length,
			    struct gzip_block *block, struct error *err)
{
	size_t capacity = length + length / 8 + KIB;

	block->deflated.length = 0;
	block->uncompressed_length = length;
	block->crc = crc32_gzip_refl(0, (const unsigned char *)uncompressed, length);
	bool is_compressed =
		d->tables ? deflate_with_isal(d, uncompressed, length, &block->deflated, capacity)
			  : deflate_with_zlib(d, uncompressed, length, &block->deflated, capacity);
	if (is_compressed)
		return 0;
	return error_set(err, ERR_FAILED, "cannot compress a block of %zu bytes", length);
}

void deflater_free(struct deflater *d)
{
	if (!d->tables)
		deflateEnd(&d->zlib);
	free(d->tables);
	free(d);
}

enum { FLAGS_OFFSET = 3, FTEXT = 1 };

static const unsigned char member_header[] = {0x1f, 0x8b, Z_DEFLATED, FTEXT, 0, 0, 0, 0, 0, 3};
static const unsigned char empty_final_block[] = {3, 0};

bool gzip_has_exact_length(const unsigned char header[GZIP_HEADER_BYTES])
{
	return header[FLAGS_OFFSET] == FTEXT;
}

bool gzip_parse_frame(const unsigned char header[GZIP_HEADER_BYTES], const struct buf *footer,
		      struct gzip_block *block)
{
	uint32_t sums[2];

	if (memcmp(header, member_header, FLAGS_OFFSET) != 0 || header[FLAGS_OFFSET] > FTEXT ||
	    footer->length != GZIP_FOOTER_BYTES ||
	    memcmp(footer->data, empty_final_block, sizeof(empty_final_block)) != 0)
		return false;
	memcpy(sums, footer->data + sizeof(empty_final_block), sizeof(sums));
	block->crc = le32toh(sums[0]);
	block->uncompressed_length = le32toh(sums[1]);
	return true;
}

void gzip_add_header(struct buf *out)
{
	buf_add(out, member_header, sizeof(member_header));
}

void gzip_member_add_block(struct gzip_member *member, const struct gzip_block *block)
{
	member->crc = (uint32_t)crc32_combine(member->crc, block->crc,
					      (z_off_t)block->uncompressed_length);
	member->uncompressed_length += block->uncompressed_length;
}

void gzip_add_footer(struct buf *out, const struct gzip_member *member)
{
	uint32_t sums[] = {htole32(member->crc), htole32((uint32_t)member->uncompressed_length)};

	buf_add(out, empty_final_block, sizeof(empty_final_block));
	buf_add(out, sums, sizeof(sums));
}
