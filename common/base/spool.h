/* A temporary file in $TMPDIR that has no name, so that a kill leaves nothing behind. */
#pragma once
#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* The default of --max-temp. A pipeline has two tools that spool, within 2 GiB in all. */
#define SPOOL_DEFAULT_LIMIT (GIB + GIB / 2)

/* The default for a tool that must keep all its input: half of the free disk, if that is more. */
uint64_t spool_get_free_disk_limit(void);

/* Starts as {0}; the first write creates the file. */
struct spool {
	int fd;
	uint64_t size;
};

MUST_CHECK int spool_write(struct spool *s, const void *data, size_t size, struct error *err);
/* Reads exactly `size` bytes. Several threads may read at once. */
MUST_CHECK int spool_read(const struct spool *s, uint64_t offset, void *data, size_t size,
			  struct error *err);
/* Frees the disk space and leaves `s` as {0}. */
void spool_release(struct spool *s);
