#include "protocol/marker.h"

#include "base/io.h"

static const struct {
	const char *name;
	const char *description;
	const char *writer; /* the stage that makes it, from the kind above where there is one */
} kinds[] = {
	[STREAM_ROWS] = {"rows", "rows", "db-extract"},
	[STREAM_NDJSON] = {"ndjson", "NDJSON", "to-ndjson"},
	[STREAM_CHUNKS] = {"chunks", "chunks", "gzip-chunk"},
	[STREAM_RECEIPT] = {"receipt", "a receipt", "bq-load"},
	[STREAM_STATE] = {"state", "state", "state-get"},
};

const char *stream_kind_get_name(enum stream_kind kind)
{
	return kinds[kind].name;
}

static const struct {
	const char *name;
	int version;
} documents[] = {
	[DOCUMENT_BEGIN] = {"begin", 1},   [DOCUMENT_END] = {"end", 1},
	[DOCUMENT_ABORT] = {"abort", 1},   [DOCUMENT_RECEIPT] = {"receipt", 1},
	[DOCUMENT_STATE] = {"state", 1},   [DOCUMENT_LAKE_METADATA] = {"ledger", 1},
	[DOCUMENT_STATUS] = {"status", 1},
};

/* What this build can honour in "requires". Ends with NULL. */
static const char *const supported_features[] = {SHARD_ID_FEATURE, NULL};

json_t *marker_new(enum document_kind kind)
{
	return json_pack("{ss si}", "$diffsync", documents[kind].name, "version",
			 documents[kind].version);
}

bool marker_is(const json_t *marker, enum document_kind kind)
{
	return json_has_text(marker, "$diffsync", documents[kind].name);
}

void marker_require_feature(json_t *marker, const char *feature)
{
	const json_t *required = json_get_member(marker, "requires");

	if (json_array_has(required, feature))
		return;
	json_t *features = required ? json_deep_copy(required) : json_array();
	json_array_append_new(features, json_string(feature));
	json_object_set_new(marker, "requires", features);
}

static bool is_feature_supported(const char *feature)
{
	for (const char *const *supported = supported_features; *supported; supported++)
		if (strcmp(*supported, feature) == 0)
			return true;
	return false;
}

static int check_features(const json_t *marker, struct error *err)
{
	const json_t *required = json_get_member(marker, "requires"), *item;
	size_t i;

	if (required && !json_is_array(required))
		return error_set(err, ERR_FAILED, "damaged marker: \"requires\" is not an array");
	json_array_foreach(required, i, item) {
		const char *feature = json_string_value(item) ?: "";

		if (is_feature_supported(feature))
			continue;
		error_set(err, ERR_FAILED, "the %s requires feature '%s', which this program lacks",
			  json_get_text(marker, "$diffsync"), feature);
		return error_add_hint(err, "upgrade diffsync on this machine");
	}
	return 0;
}

int marker_check(const json_t *marker, struct error *err)
{
	int64_t version = json_get_int(marker, "version", 0);
	int supported_version = 1;

	if (marker_is(marker, DOCUMENT_ABORT)) {
		int64_t status = json_get_int(marker, "status", 1);

		error_set(err, ERR_UPSTREAM, "an earlier stage failed");
		err->status = status > 0 && status < 256 ? (int)status : 1;
		return -1;
	}
	if (!json_get_text(marker, "$diffsync") || version < 1)
		return error_set(err, ERR_FAILED, "this JSON was not written by diffsync");
	for (size_t kind = 0; kind < ARRAY_LENGTH(documents); kind++)
		if (marker_is(marker, (enum document_kind)kind))
			supported_version = documents[kind].version;
	if (version <= supported_version)
		return check_features(marker, err);
	error_set(err, ERR_FAILED, "format version %lld is newer than this program's (%d)",
		  (long long)version, supported_version);
	return error_add_hint(err, "upgrade diffsync on this machine");
}

json_t *marker_parse(const char *text, size_t length, struct error *err)
{
	if (length > MARKER_MAX_BYTES) {
		error_set(err, ERR_FAILED, "a marker is over the limit of %zu MiB",
			  MARKER_MAX_BYTES / MIB);
		return NULL;
	}
	json_t *marker = json_parse(text, length, err);
	if (!marker) {
		error_wrap(err, "damaged marker");
	} else if (marker_check(marker, err) < 0) {
		json_decref(marker);
		return NULL;
	}
	return marker;
}

int marker_write(int fd, const json_t *marker, struct error *err)
{
	struct buf line = {0};

	buf_add_json(&line, marker);
	buf_add_char(&line, '\n');
	int rc = io_write(fd, line.data, line.length, "the output", err);
	buf_release(&line);
	return rc;
}

static int reject_kind(enum stream_kind got, enum stream_kind requested, struct error *err)
{
	struct buf stages = {0};
	size_t first = got == STREAM_STATE ? STREAM_ROWS : got + 1;

	error_set(err, ERR_USAGE, "the input is %s, but this tool reads %s", kinds[got].description,
		  kinds[requested].description);
	if (got == STREAM_NDJSON && requested == STREAM_ROWS)
		return error_add_hint(err, "put 'from-ndjson' before it, or leave out 'to-ndjson'");
	if (requested == STREAM_STATE || first > requested)
		return error_add_hint(err, "put it straight after %s", kinds[requested].writer);
	for (size_t kind = first; kind <= requested; kind++)
		buf_printf(&stages, "%s%s", kind > first ? " | " : "", kinds[kind].writer);
	error_add_hint(err, "put '%s' before it", buf_get_text(&stages));
	buf_release(&stages);
	return -1;
}

int marker_expect(const json_t *marker, enum stream_kind requested, struct error *err)
{
	const char *name =
		json_get_text(marker, marker_is(marker, DOCUMENT_BEGIN) ? "stream" : "$diffsync");

	for (size_t kind = 0; name && kind < ARRAY_LENGTH(kinds); kind++)
		if (strcmp(name, kinds[kind].name) == 0)
			return kind == requested
				       ? 0
				       : reject_kind((enum stream_kind)kind, requested, err);
	return error_set_truncated(err, "the input has lost its begin marker");
}

int error_set_truncated(struct error *err, const char *format, ...)
{
	struct buf message = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&message, format, args);
	va_end(args);
	error_set(err, ERR_TRUNCATED, "%s", buf_get_text(&message));
	buf_release(&message);
	return error_add_hint(err, "an earlier stage was killed, or a saved stream is incomplete; "
				   "rerunning the pipeline is safe");
}

int reject_input_after_end(struct error *err)
{
	error_set(err, ERR_FAILED, "the input goes on after its end marker");
	return error_add_hint(err, "run the pipeline once for each stream");
}

static bool matches_prefix(const char *data, size_t length, const char *prefix)
{
	return memcmp(data, prefix, MIN(length, strlen(prefix))) == 0;
}

int reject_input(const char *data, size_t length, enum stream_kind requested, struct error *err)
{
	if (length == 0)
		return error_set_truncated(err, "the input is empty, where %s should be",
					   kinds[requested].description);
	if (matches_prefix(data, length, "_begin.json"))
		return requested == STREAM_CHUNKS
			       ? error_set_truncated(err, "input stopped at its start")
			       : reject_kind(STREAM_CHUNKS, requested, err);
	if (!matches_prefix(data, length, MARKER_PREFIX)) {
		if (*data == '{' && requested == STREAM_CHUNKS)
			return reject_kind(STREAM_NDJSON, requested, err);
		error_set(err, ERR_USAGE, "the input is not %s", kinds[requested].description);
		if (matches_prefix(data, length, "\x1f\x8b"))
			return error_add_hint(
				err, "the input is compressed: put 'gzip -dc' before this tool");
		return error_add_hint(err, "this tool reads what %s writes",
				      kinds[requested].writer);
	}
	const char *newline = memchr(data, '\n', length);
	if (!newline && length <= MARKER_MAX_BYTES)
		return error_set_truncated(err, "input stopped inside its first marker");
	json_t *marker = marker_parse(data, newline ? (size_t)(newline - data) : length, err);
	if (marker && marker_expect(marker, requested, err) == 0)
		error_set(err, ERR_FAILED, "the input starts like %s but is damaged",
			  kinds[requested].description);
	json_decref(marker);
	return -1;
}

json_t *document_parse(const char *text, size_t length, enum stream_kind kind, struct error *err)
{
	size_t skipped = get_bom_length(text, length);

	while (skipped < length && strchr(" \t\r\n", text[skipped]))
		skipped++;
	if (skipped == length || text[skipped] != '{') {
		reject_input(skipped < length ? text + skipped : "", length - skipped, kind, err);
		return NULL;
	}
	text += skipped;
	length -= skipped;
	json_t *marker = marker_parse(text, length, err);
	if (marker && marker_expect(marker, kind, err) == 0)
		return marker;
	/* More than one line: the first tells what kind of stream this is. */
	if (!marker && err->kind == ERR_FAILED && is_marker(text, length)) {
		struct error first_line_error;

		reject_input(text, length, kind, &first_line_error);
		if (first_line_error.kind == ERR_USAGE)
			*err = first_line_error;
	}
	json_decref(marker);
	return NULL;
}

json_t *document_read(int fd, enum stream_kind kind, struct error *err)
{
	struct buf text = {0};
	json_t *marker = NULL;

	/* Input that is too long is some other stream, which document_parse() will name. */
	if (io_read_all(fd, &text, MARKER_MAX_BYTES, "the input", err) == 0 ||
	    text.length > MARKER_MAX_BYTES)
		marker = document_parse(text.data, text.length, kind, err);
	buf_release(&text);
	return marker;
}
