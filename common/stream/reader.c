#include "stream/reader.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/vector.h"

#include <inttypes.h>

#define READ_SIZE (64 * KIB)
#define SCAN_SPAN KIB /* few enough vectors for a byte to count their newlines */

struct reader {
	int fd;
	bool at_eof, ended;
	bool framed;	 /* by markers; an earlier stage may have framed unmarked input */
	struct buf rest; /* read, but not yet returned */
	uint64_t rows;
	struct records records; /* of input without markers */
	struct header header;
	struct trailer trailer;
};

static int read_more(struct reader *r, struct buf *into, size_t size, struct error *err)
{
	ssize_t got = io_read(r->fd, buf_reserve(into, size), size, "the input", err);

	if (got < 0)
		return -1;
	into->length += (size_t)got;
	r->at_eof = got == 0;
	return 0;
}

/* Reads until `into` holds a newline, more than `limit` bytes, or all of the input. */
static int read_through_line(struct reader *r, struct buf *into, size_t limit, struct error *err)
{
	size_t searched = 0;

	while (!r->at_eof && into->length <= limit &&
	       !memchr(buf_get_text(into) + searched, '\n', into->length - searched)) {
		searched = into->length;
		if (read_more(r, into, READ_SIZE, err) < 0)
			return -1;
	}
	return 0;
}

/* Consumes the marker that `rest` starts with. */
static json_t *read_marker(struct reader *r, struct error *err)
{
	if (read_through_line(r, &r->rest, MARKER_MAX_BYTES, err) < 0)
		return NULL;
	const char *newline = memchr(r->rest.data, '\n', r->rest.length);
	if (!newline && r->at_eof) {
		error_set_truncated(err, "input stopped inside a marker, after row %" PRIu64,
				    r->rows);
		return NULL;
	}
	size_t length = newline ? (size_t)(newline + 1 - r->rest.data) : r->rest.length;
	json_t *marker = marker_parse(r->rest.data, length, err);
	buf_drop_front(&r->rest, length);
	return marker;
}

static int read_header(struct reader *r, enum stream_kind kind, struct error *err)
{
	while (!r->at_eof && r->rest.length < 3 + MARKER_PREFIX_LENGTH)
		if (read_more(r, &r->rest, READ_SIZE, err) < 0)
			return -1;
	buf_drop_front(&r->rest, get_bom_length(r->rest.data, r->rest.length));
	const char *text = buf_get_text(&r->rest);
	r->framed = is_marker(text, r->rest.length);
	if (r->framed) {
		json_t *marker = read_marker(r, err);
		int rc = marker ? header_from_marker(&r->header, marker, kind, err) : -1;

		json_decref(marker);
		return rc;
	}
	if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2)) {
		error_set(err, ERR_FAILED, "the input is UTF-16, not UTF-8");
		return error_add_hint(err, "put 'iconv -f UTF-16 -t UTF-8' before this tool");
	}
	bool is_cut_marker = strncmp(text, MARKER_PREFIX, r->rest.length) == 0;
	char first = text[strspn(text, " \t\r\n")];
	const char *hive = strchr(text, HIVE_COLON);
	bool is_json = strchr("{[", first) || (hive && hive[1] == '{' && first != '\x1f');
	if (kind != STREAM_NDJSON || is_cut_marker || !is_json) {
		reject_input(text, r->rest.length, kind, err);
		if (kind == STREAM_NDJSON && !first)
			return error_add_hint(
				err, "a file that is meant to have no records may hold []");
		if (kind == STREAM_NDJSON && strchr("#/`", first))
			return error_add_hint(err, "JSON records start with '{' or '[', not '%c'",
					      first);
		return -1;
	}
	header_start_run(&r->header);
	r->header.snapshot = r->header.started;
	r->header.unmarked = true;
	r->records.raw = r->rest;
	r->rest = (struct buf){0};
	return 0;
}

struct reader *reader_open(int fd, enum stream_kind kind, struct error *err)
{
	struct reader *r = xcalloc(1, sizeof(*r));

	r->fd = fd;
	io_enlarge_pipe(fd);
	if (read_header(r, kind, err) == 0)
		return r;
	reader_free(r);
	return NULL;
}

/* Counts the lines of `text` up to the first marker, and returns their length. The byte after a
 * newline is rarely followed by '"$', so only then is a line looked at. */
static size_t scan_lines(const char *text, size_t length, size_t *count)
{
	size_t at = 0;

	*count = 0;
	if (is_marker(text, length))
		return 0;
	while (at < length) {
		size_t span = MIN(length - at, SCAN_SPAN);
		bytes16 newlines = {0}, marker_candidates = {0};
		size_t end = at + span;

		if (span == SCAN_SPAN) {
			for (size_t i = at; i < end; i += VECTOR_SIZE) {
				bytes16 found = (bytes16)(vector_load(text + i) == '\n');

				newlines -= found;
				marker_candidates |=
					found & (bytes16)(vector_load(text + i + 3) == '$');
			}
			if (!vector_get_top_bits(marker_candidates)) {
				*count += vector_sum(newlines);
				at = end;
			}
		}
		for (; at < end; at++) {
			*count += text[at] == '\n';
			if (text[at] == '\n' && is_marker(text + at + 1, length - at - 1))
				return at + 1;
		}
	}
	return length;
}

static int check_trailer(struct reader *r, const json_t *marker, struct error *err)
{
	if (trailer_from_marker(&r->trailer, marker, &r->header, err) < 0)
		return -1;
	if (r->trailer.rows != r->rows) {
		error_set(err, r->rows < r->trailer.rows ? ERR_TRUNCATED : ERR_FAILED,
			  "the input has %" PRIu64 " rows, but its end marker counts %" PRIu64,
			  r->rows, r->trailer.rows);
		return error_add_hint(err, "a program between two stages dropped or added lines; "
					   "choose rows with 'db-extract --where'");
	}
	/* Two streams in one file would otherwise lose the second silently. */
	while (strspn(buf_get_text(&r->rest), "\r\n") == r->rest.length) {
		r->rest.length = 0;
		if (r->at_eof)
			return 0;
		if (read_more(r, &r->rest, READ_SIZE, err) < 0)
			return -1;
	}
	return reject_input_after_end(err);
}

/* Called when no line is left before a marker or the end of the input. */
static int read_trailer(struct reader *r, struct error *err)
{
	if (!is_marker(r->rest.data, r->rest.length))
		return error_set_truncated(
			err, "input stopped after row %" PRIu64 ": no end marker", r->rows);
	json_t *marker = read_marker(r, err);
	int rc = marker ? check_trailer(r, marker, err) : -1;

	json_decref(marker);
	r->ended = rc == 0;
	return rc;
}

/* Fills `text` with `size` bytes or so, and at least one complete line unless the input ends. */
static int fill_block(struct reader *r, struct buf *text, size_t size, struct error *err)
{
	text->length = 0;
	buf_add(text, r->rest.data, r->rest.length);
	r->rest.length = 0;
	while (!r->at_eof && text->length < size)
		if (read_more(r, text, size - text->length, err) < 0)
			return -1;
	if (read_through_line(r, text, ROW_MAX_BYTES, err) < 0)
		return -1;
	if (text->length > ROW_MAX_BYTES && !memchr(text->data, '\n', ROW_MAX_BYTES + 1)) {
		error_set(err, ERR_FAILED, "row %" PRIu64 " is over the limit of %zu MiB",
			  r->rows + 1, ROW_MAX_BYTES / MIB);
		return error_add_hint(
			err, "BigQuery accepts no larger row: leave out its widest column");
	}
	return 0;
}

static int read_framed_lines(struct reader *r, struct lines *lines, size_t size, struct error *err)
{
	struct buf *text = &lines->text;

	if (fill_block(r, text, size, err) < 0)
		return -1;
	const char *last = memrchr(text->data, '\n', MIN(text->length, size));
	if (!last)
		last = memchr(text->data, '\n', text->length);
	size_t complete_length = last ? (size_t)(last + 1 - text->data) : 0;
	size_t consumed = scan_lines(text->data, complete_length, &lines->count);

	buf_add(&r->rest, text->data + consumed, text->length - consumed);
	text->length = consumed;
	lines->line = r->rows + 2;
	return consumed ? 1 : read_trailer(r, err);
}

/* A marker in input that began without one: an abort, or the end of a stream without its start. */
static int reject_stray_marker(struct reader *r, const char *at, struct error *err)
{
	const struct buf *raw = &r->records.raw;

	buf_add(&r->rest, at, (size_t)(raw->data + raw->length - at));
	json_t *marker = read_marker(r, err);
	if (!marker)
		return -1;
	json_decref(marker);
	return error_set_truncated(err, "the input has lost its begin marker");
}

/* Leaves in `rest` what exceeds a block's `size`, which only very small blocks need. */
static void defer_excess_lines(struct reader *r, struct lines *lines, size_t size)
{
	struct buf *text = &lines->text;
	const char *last = memrchr(text->data, '\n', MIN(text->length, size));
	size_t consumed =
		(size_t)((last ? last : (char *)rawmemchr(text->data, '\n')) + 1 - text->data);

	buf_add(&r->rest, text->data + consumed, text->length - consumed);
	text->length = consumed;
	scan_lines(text->data, consumed, &lines->count);
}

static int read_unframed_lines(struct reader *r, struct lines *lines, size_t size,
			       struct error *err)
{
	struct buf *text = &lines->text, *raw = &r->records.raw;
	size_t ignored;

	text->length = 0;
	buf_add(text, r->rest.data, r->rest.length);
	r->rest.length = 0;
	while (text->length == 0) {
		size_t requested = MAX(r->records.min_raw_length, size);

		lines->line = r->records.lines + 1;
		while (!r->at_eof && raw->length < requested)
			if (read_more(r, raw, requested - raw->length, err) < 0)
				return -1;
		size_t clean = scan_lines(buf_get_text(raw), raw->length, &ignored);
		if (clean < raw->length)
			return reject_stray_marker(r, raw->data + clean, err);
		if (records_split(&r->records, r->at_eof, text, &lines->count, err) < 0)
			return -1;
		if (r->at_eof && text->length == 0) {
			r->trailer.rows = r->rows;
			r->ended = true;
			return 0;
		}
	}
	if (r->records.skips_validation)
		buf_add_char(text, '\n');
	else if (size < 2 * READ_SIZE)
		defer_excess_lines(r, lines, size);
	return 1;
}

int reader_read_lines(struct reader *r, struct lines *lines, size_t size, struct error *err)
{
	if (r->ended)
		return 0;
	lines->first = r->rows + 1;
	lines->count = 0;
	int rc = r->framed ? read_framed_lines(r, lines, size, err)
			   : read_unframed_lines(r, lines, size, err);
	r->rows += lines->count;
	return rc;
}

struct records *reader_get_records(struct reader *r)
{
	return r->framed ? NULL : &r->records;
}

struct header *reader_get_header(struct reader *r)
{
	return &r->header;
}

struct trailer *reader_get_trailer(struct reader *r)
{
	return &r->trailer;
}

void reader_free(struct reader *r)
{
	if (!r)
		return;
	buf_release(&r->rest);
	records_release(&r->records);
	header_release(&r->header);
	trailer_release(&r->trailer);
	free(r);
}
