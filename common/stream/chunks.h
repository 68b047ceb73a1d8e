/* A stream of chunks is a tar archive: _begin.json, the files, _end.json. A stage that fails
 * writes its abort marker instead of the next header, so that tar rejects the archive too. */
#pragma once
#include "base/spool.h"
#include "protocol/header.h"
#include "stream/tar.h"

#define CHUNKS_BEGIN_NAME "_begin.json"
#define CHUNKS_END_NAME "_end.json"

/* How the files of a header's `format` end, such as ".json.gz"; NULL for an unknown format. */
const char *chunks_get_extension(const char *format);

/* Set `fd`; the rest starts as 0, and needs no freeing. */
struct chunk_writer {
	int fd;
	const struct header *header;
	uint64_t files, bytes;
	bool is_seekable; /* the output is a file of its own, so a header can be filled in later */
	int64_t header_offset;
};

/* Borrows `header`, whose `format` must be set. */
MUST_CHECK int chunk_writer_begin(struct chunk_writer *w, const struct header *header,
				  struct error *err);
/* Sends a file of one or more rows: the contents of `spool`, then `rest`. Never write to the spool
 * again, since a pipe may still hold its pages. */
MUST_CHECK int chunk_writer_add(struct chunk_writer *w, const char *name, uint64_t rows,
				const struct spool *spool, const struct buf *rest,
				struct error *err);
/* With `is_seekable`, and a name of up to 100 bytes: starts a file whose contents the caller then
 * writes to `fd`. Until it is closed, its header declares more than the archive holds. */
MUST_CHECK int chunk_writer_open(struct chunk_writer *w, const char *name, struct error *err);
MUST_CHECK int chunk_writer_close(struct chunk_writer *w, const char *name, uint64_t rows,
				  uint64_t size, struct error *err);
MUST_CHECK int chunk_writer_finish(struct chunk_writer *w, const struct trailer *trailer,
				   struct error *err);

/* A name is a directory "KEY=VALUE/" for each partition key of the header, in order, then a file
 * such as part-00000.json.gz or part-00000.parquet. The reader rejects any other name, so a name is
 * UTF-8 and cannot lead outside a destination. It checks the rows against the end marker's. */
struct chunk {
	char name[TAR_NAME_BUFFER_SIZE];
	uint64_t size, rows;
};

struct chunk_reader;

/* Consumes the begin marker. Borrows `fd`. Returns NULL on failure. */
struct chunk_reader *chunk_reader_open(int fd, struct error *err);
struct header *chunk_reader_get_header(struct chunk_reader *r); /* owned by `r` */
/* Moves to the next file, past whatever is unread. Returns 1, or 0 once the end marker has been
 * verified, or -1. Input that just stops is ERR_TRUNCATED, never 0. */
MUST_CHECK int chunk_reader_next_chunk(struct chunk_reader *r, struct chunk *chunk,
				       struct error *err);
/* Reads exactly `size` bytes of the current file, which must have that many left. */
MUST_CHECK int chunk_reader_read(struct chunk_reader *r, void *data, size_t size,
				 struct error *err);
/* Owned by `r`, and filled in once chunk_reader_next_chunk() has returned 0. */
struct trailer *chunk_reader_get_trailer(struct chunk_reader *r);
void chunk_reader_free(struct chunk_reader *r); /* accepts NULL */
