/* The file that is being built for a stream of chunks. A tar header gives the size first, so a file
 * is buffered: a small one in memory, a large one on disk. Where the output is a file itself, a
 * large one goes straight there. */
#pragma once
#include "stream/chunks.h"

/* The part of a file name that is available for the partition path. */
#define PARTITION_PATH_BUFFER_SIZE (TAR_NAME_BUFFER_SIZE - 32)

/* Set the first three; the rest starts as 0. */
struct chunk_file {
	struct chunk_writer *out;
	const char *extension; /* ".json.gz" */
	uint64_t max_size;
	char directory[PARTITION_PATH_BUFFER_SIZE]; /* "" or "dt=2024-01-31/" */
	uint64_t rows;
	uint64_t written; /* straight to the output */
	struct spool spool;
	struct buf buffer;
};

static inline uint64_t chunk_file_get_size(const struct chunk_file *f)
{
	return f->written + f->spool.size + f->buffer.length;
}

/* How large this file should get. Without partitions, files start small and double up to
 * `max_size`, so that uploading starts early and a big table still needs few load jobs. */
uint64_t chunk_file_get_target_size(const struct chunk_file *f);
MUST_CHECK int chunk_file_add(struct chunk_file *f, const void *data, size_t size,
			      struct error *err);
/* Sends the file, and starts an empty one in the same directory. */
MUST_CHECK int chunk_file_send(struct chunk_file *f, struct error *err);
void chunk_file_release(struct chunk_file *f);
