/* All that gzip-chunk and to-parquet share: lines come in, are sorted into partitions, encoded by
 * threads and collected into files, which leave as a stream of chunks. */
#pragma once
#include "cli/cli.h"
#include "stream/chunk_file.h"
#include "stream/reader.h"

struct chunker_options {
	uint64_t size, max_temp;
	int level, jobs;
	struct list partition_by;
	const char *timezone;
};

#define CHUNKER_DEFAULTS .size = 256 * MIB, .max_temp = SPOOL_DEFAULT_LIMIT
/* clang-format off */
#define CHUNKER_OPTIONS(o) \
	CLI_LIST("partition-by", "KEY", &(o).partition_by, \
		 "a directory level: COLUMN or NAME=COLUMN:FORMAT"), \
	CLI_TEXT("timezone", "ZONE", &(o).timezone, "the time zone of a FORMAT (UTC)"), \
	CLI_SIZE("size", &(o).size, "the maximum file size, compressed (256M)"), \
	CLI_SIZE("max-temp", &(o).max_temp, "the maximum temporary disk space (1.5G)")
/* clang-format on */

/* Each thread has an encoder, whose work the one writer adds to the file in progress. */
struct chunk_format {
	const char *name; /* one that chunks_get_extension() knows */
	enum stream_kind input;
	size_t (*block_size)(const struct schema *schema);
	void *(*encoder_new)(const struct header *header, int level);
	int (*encode)(void *encoder, const struct lines *lines, struct error *err);
	void (*encoder_free)(void *encoder);
	void *(*writer_new)(const struct header *header, struct chunk_file *file);
	int (*write)(void *writer, void *encoder, struct error *err);
	/* Sends the file in progress, if there is one. */
	int (*flush)(void *writer, struct error *err);
	void (*writer_free)(void *writer);
};

/* Borrows both descriptors. */
MUST_CHECK int chunker_run(const struct chunk_format *format, const struct chunker_options *options,
			   int input_fd, int output_fd, struct error *err);
