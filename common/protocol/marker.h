/* Markers: the one-line JSON objects that begin, end and abort a stream, and that receipts and
 * state are made of. Only this directory defines their member names. */
#pragma once
#include "base/json.h"

#define MARKER_PREFIX "{\"$diffsync\""
#define MARKER_PREFIX_LENGTH (sizeof(MARKER_PREFIX) - 1)
#define MARKER_MAX_BYTES (16 * MIB)

enum stream_kind { STREAM_ROWS, STREAM_NDJSON, STREAM_CHUNKS, STREAM_RECEIPT, STREAM_STATE };

const char *stream_kind_get_name(enum stream_kind kind);

static inline bool is_marker(const char *line, size_t length)
{
	return length >= MARKER_PREFIX_LENGTH && !memcmp(line, MARKER_PREFIX, MARKER_PREFIX_LENGTH);
}

/* Each kind has its own version. A document may also list features under "requires", which a reader
 * must know; any other member that a reader does not know is passed on unchanged. */
enum document_kind {
	DOCUMENT_BEGIN,
	DOCUMENT_END,
	DOCUMENT_ABORT,
	DOCUMENT_RECEIPT,
	DOCUMENT_STATE,
	DOCUMENT_LAKE_METADATA,
	DOCUMENT_STATUS,
};

/* {"$diffsync": the kind's name, "version": its version} */
json_t *marker_new(enum document_kind kind);
bool marker_is(const json_t *marker, enum document_kind kind);
/* Rejects a later version and an unknown feature. An abort marker becomes ERR_UPSTREAM. */
MUST_CHECK int marker_check(const json_t *marker, struct error *err);
/* Parses and checks. Returns NULL on failure. */
json_t *marker_parse(const char *text, size_t length, struct error *err);
/* Writes one line. */
MUST_CHECK int marker_write(int fd, const json_t *marker, struct error *err);

/* Reads all of `fd` as one STREAM_RECEIPT or STREAM_STATE, also if jq has reformatted it. No
 * input at all is ERR_TRUNCATED. Returns NULL on failure. */
json_t *document_read(int fd, enum stream_kind kind, struct error *err);
/* The same for text in memory. */
json_t *document_parse(const char *text, size_t length, enum stream_kind kind, struct error *err);

/* Passes if `marker` opens a stream of kind `requested`; otherwise names the missing stages. */
MUST_CHECK int marker_expect(const json_t *marker, enum stream_kind requested, struct error *err);
/* Says what the input that starts with `data` is, since it is not a stream of kind `requested`.
 * No input at all, or only the start of a marker, is ERR_TRUNCATED. Always returns -1. */
int reject_input(const char *data, size_t length, enum stream_kind requested, struct error *err);
/* For input that follows an end marker. Returns -1. */
int reject_input_after_end(struct error *err);
/* ERR_TRUNCATED, with the hint that every truncated stream gets. Returns -1. */
PRINTF_LIKE(2, 3) int error_set_truncated(struct error *err, const char *format, ...);

#define SHARD_ID_FEATURE "shard_id"
/* Adds `feature` to "requires", so that a program that lacks it refuses the marker. */
void marker_require_feature(json_t *marker, const char *feature);
