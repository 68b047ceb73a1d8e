/* Turns the chunks of the input into files, and cuts each file into the parts of an upload. */
#pragma once
#include "format/joiner.h"
#include "lake/staged_files.h"
#include "stream/chunks.h"

#include <pthread.h>

struct chunk_input {
	struct chunk_reader *reader;
	bool *omitted_columns; /* by index in the reader's schema, or NULL */
	bool keep_chunks;      /* a replace writes a file for each chunk */
};

/* Where a buffer of a suspended file is in the spool. */
struct spooled_range {
	uint64_t offset;
	size_t length;
};

struct output_file {
	char *key, *unique_name;
	struct upload upload;
	pthread_mutex_t begin_lock;
	bool has_begun;

	bool is_joined, is_finished;
	unsigned part_count;
	uint64_t size; /* of the parts so far */
	struct joiner joiner;
	struct buf pending; /* bytes after the last part */
	struct spooled_range spooled[3];
};

/* Set the members up to `part_size`; the rest starts as 0. */
struct assembler {
	const struct chunk_input *input;
	const struct lake_table *table;
	const struct lake_request *request;
	struct staged_files *staged;
	size_t part_size;
	struct output_file *current;
	struct chunk chunk;
	bool has_next_chunk; /* `chunk` is unread */
	bool has_input_ended;
	uint64_t unread_size;
	struct buf files;     /* pointers to all that were created */
	json_t *joined_files; /* by partition path, the index of the file that takes its chunks */
	size_t drained_count;
	struct spool spool;
	uint64_t max_spool_size;
};

struct file_part {
	struct output_file *file;
	struct upload_part part;
	struct buf data; /* reused by the next call */
	bool is_last;
};

/* Returns 1 with the next part, 0 after the end marker and the last part, or -1. */
MUST_CHECK int assembler_read_part(struct assembler *assembler, struct file_part *part,
				   struct error *err);
void assembler_release(struct assembler *assembler);
