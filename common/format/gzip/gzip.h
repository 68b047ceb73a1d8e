/* One gzip member from blocks that were compressed apart, so that threads can share the work.
 * Some readers silently drop every member after the first. */
#pragma once
#include "base/buf.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define GZIP_DEFAULT_LEVEL 2

/* Raw deflate data that ends on a byte, with no final block. Starts as {0}; release `deflated`. */
struct gzip_block {
	struct buf deflated;
	uint32_t crc;
	size_t uncompressed_length;
};

struct deflater;

/* Levels 1 to 3 are ISA-L's and 4 to 9 are zlib's. For one thread at a time. */
struct deflater *deflater_new(int level);
MUST_CHECK int deflater_compress_block(struct deflater *d, const char *uncompressed, size_t length,
				       struct gzip_block *block, struct error *err);
void deflater_free(struct deflater *d);

/* A member is the header, the `deflated` of each block, and the footer. Starts as {0}. */
struct gzip_member {
	uint32_t crc;
	uint64_t uncompressed_length;
};

#define GZIP_HEADER_BYTES 10
#define GZIP_FOOTER_BYTES 10 /* with the empty final block */
#define GZIP_FRAME_BYTES (GZIP_HEADER_BYTES + GZIP_FOOTER_BYTES)

/* A footer has the uncompressed length modulo 2^32. A chunk stays under that, and its header says
 * so with the FTEXT flag, which readers ignore. Chunks of version 0.1.0 lack the flag. */
#define GZIP_MAX_CHUNK_LENGTH UINT32_MAX

bool gzip_has_exact_length(const unsigned char header[GZIP_HEADER_BYTES]);
/* Sets the CRC and length of `block` from a member that these functions framed, else false. */
bool gzip_parse_frame(const unsigned char header[GZIP_HEADER_BYTES], const struct buf *footer,
		      struct gzip_block *block);
void gzip_add_header(struct buf *out);
void gzip_member_add_block(struct gzip_member *member, const struct gzip_block *block);
void gzip_add_footer(struct buf *out, const struct gzip_member *member);
