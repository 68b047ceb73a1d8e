/* Write a stream of rows or NDJSON to a descriptor. Only complete lines are written, so that an
 * abort marker can follow at any time. */
#pragma once
#include "protocol/header.h"

#define WRITER_BLOCK (128 * KIB)

/* Set `fd`; the rest starts as 0. The caller appends lines to `pending`, then calls
 * writer_count_lines().
 */
struct writer {
	int fd;
	struct buf pending;
	uint64_t rows;
	const struct header *header; /* NULL for output without markers */
};

/* Sends the begin marker at once, so that later stages can prepare. Borrows `header`. */
MUST_CHECK int writer_begin(struct writer *w, const struct header *header, enum stream_kind kind,
			    struct error *err);
MUST_CHECK int writer_flush(struct writer *w, struct error *err);

MUST_CHECK static inline int writer_count_lines(struct writer *w, size_t lines, struct error *err)
{
	w->rows += lines;
	return w->pending.length < WRITER_BLOCK ? 0 : writer_flush(w, err);
}

/* Sends `count` lines that were buffered elsewhere, and empties `lines`. */
MUST_CHECK int writer_send(struct writer *w, struct buf *lines, size_t count, struct error *err);

/* Sends the rest, then the end marker with the count of what was written here. Later stages
 * commit on it, so call this only for complete input. */
MUST_CHECK int writer_finish(struct writer *w, const struct trailer *trailer, struct error *err);
/* Frees only; never writes. */
void writer_release(struct writer *w);
