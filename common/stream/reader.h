/* Read a stream of rows or NDJSON: the begin marker, blocks of lines, then the end marker. */
#pragma once
#include "protocol/header.h"
#include "stream/records.h"

/* Complete lines, each with its newline, and never a marker. Starts as {0}; release `text`. */
struct lines {
	struct buf text;
	uint64_t first; /* the number of the first row, from 1 */
	size_t count;
	uint64_t line; /* of the input, at which `text` starts */
};

/* The scanner's state for a block, which is not empty. */
static inline struct json_scan lines_start_scan(const struct lines *lines)
{
	return (struct json_scan){.end = lines->text.data + lines->text.length - 1};
}

struct reader;

/* Consumes the begin marker. NDJSON may lack markers: it then gets a new header that says so, and
 * is read as stream/records.h describes. Borrows `fd`. Returns NULL on failure. */
struct reader *reader_open(int fd, enum stream_kind kind, struct error *err);
/* Owned by `r`. A stage may change it before passing it on. */
struct header *reader_get_header(struct reader *r);
/* For a stage that scans each record itself, to set `loose` and `wrappers` before reading. Such a
 * stage must count the records too. Owned by `r`; NULL if the input has markers. */
struct records *reader_get_records(struct reader *r);
/* Refills `lines` with about `size` bytes; more if one line is longer. Returns 1, or 0 once the
 * end marker has been verified, or -1. Input that just stops is ERR_TRUNCATED, never 0. */
MUST_CHECK int reader_read_lines(struct reader *r, struct lines *lines, size_t size,
				 struct error *err);
/* Owned by `r`, and filled in once reader_read_lines() has returned 0. */
struct trailer *reader_get_trailer(struct reader *r);
void reader_free(struct reader *r); /* accepts NULL */
