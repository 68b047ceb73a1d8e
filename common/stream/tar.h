/* The headers of a regular file, which is all of tar that a stream of chunks needs: ustar, after
 * a pax header that holds the full name and, as a comment, the number of rows. */
#pragma once
#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

#define TAR_BLOCK 512
#define TAR_NAME_BUFFER_SIZE 1025 /* S3's longest key, and a NUL */
#define TAR_EXTENSION_MAX_SIZE (8 * TAR_BLOCK)

struct tar_member {
	char name[TAR_NAME_BUFFER_SIZE];
	uint64_t size; /* under 8 GiB */
	uint64_t rows;
};

enum tar_type { TAR_DAMAGED, TAR_FILE, TAR_EXTENSION };

/* Appends what comes before the contents. Without rows, `name` has up to 100 bytes. */
void tar_add_headers(struct buf *out, const char *name, uint64_t size, uint64_t rows,
		     int64_t seconds);
/* Sets the size, and the name of a file unless an extension has set it. */
enum tar_type tar_header_parse(const char block[TAR_BLOCK], struct tar_member *member);
/* Parses the name and the rows from the contents of a TAR_EXTENSION. */
bool tar_extension_parse(const char *text, size_t length, struct tar_member *member);

static inline unsigned tar_get_padding(uint64_t size)
{
	return (unsigned)(-size % TAR_BLOCK);
}
