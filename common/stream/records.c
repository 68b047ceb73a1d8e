#include "stream/records.h"

#include "base/io.h"
#include "base/utf8.h"
#include "protocol/marker.h"
#include "stream/row.h"

#include <inttypes.h>

struct record_splitter {
	struct records *r;
	struct json_scan scan;
	struct buf *out;
	size_t count;
};

const char *records_skip_separators(struct json_scan *s, const char *at)
{
	for (;; at += 3) {
		at = json_skip_whitespace(s, at);
		if (*at == '{' || !get_bom_length(at, (size_t)(s->end - at)))
			return at;
	}
}

static uint64_t count_newlines(const char *text, const char *at)
{
	uint64_t count = 0;

	for (; (text = memchr(text, '\n', (size_t)(at - text))); text++)
		count++;
	return count;
}

int records_reject(const struct json_scan *s, const char *text, uint64_t line, struct error *err)
{
	struct buf near = {0};

	buf_add_excerpt(&near, s->error_position, strcspn(s->error_position, "\r\n"));
	error_set(err, ERR_FAILED, "line %" PRIu64 ": %s, at %s",
		  line + count_newlines(text, s->error_position), s->error_message,
		  near.length > 2 ? buf_get_text(&near) : "the end of the line");
	buf_release(&near);
	return -1;
}

int records_check_utf8(const char *text, size_t length, uint64_t line, struct error *err)
{
	size_t valid = utf8_get_valid_length(text, length);

	if (valid == length)
		return 0;
	error_set(err, ERR_FAILED, "line %" PRIu64 " is not UTF-8",
		  line + count_newlines(text, text + valid));
	return error_add_hint(err, "convert the file with 'iconv -f ENCODING -t UTF-8'");
}

void record_escape_marker(struct buf *out, size_t start)
{
	static const char dollar[] = "\\u0024";
	size_t added = strlen(dollar) - 1;

	if (!is_marker(out->data + start, out->length - start))
		return;
	char *end = buf_reserve(out, added), *name = out->data + start + 2;
	memmove(name + added, name, (size_t)(end - name));
	memcpy(name, dollar, added + 1);
	out->length += added;
}

/* Skips text that is no record. Loose output keeps its lines, for the sake of messages. */
static const char *skip_text(struct record_splitter *p, const char *at, const char *to)
{
	for (; p->r->skips_validation && at < to; at++)
		if (*at == '\n')
			buf_add_char(p->out, '\n');
	return to;
}

static const char *parse_record(struct record_splitter *p, const char *at)
{
	if (*at != '{') {
		/* A byte order mark may be cut in two. */
		bool is_cut = p->scan.end - at < 3 && *at == '\xef';

		return json_scan_fail(&p->scan, is_cut ? p->scan.end : at,
				      "a record must be a JSON object");
	}
	p->scan.saw_whitespace = false;
	const char *after = json_skip_value(&p->scan, at, -1);
	if (!after)
		return NULL;
	struct json_span record = {at, (size_t)(after - at)};
	size_t start = p->out->length;
	if (record.length > ROW_MAX_BYTES)
		return json_scan_fail(&p->scan, at, "a record is over the limit of 100 MiB");
	if (p->scan.saw_whitespace && !p->r->skips_validation)
		buf_add_json_compact(p->out, record);
	else
		buf_add(p->out, record.text, record.length);
	if (is_marker(p->out->data + start, p->out->length - start)) {
		if (p->out->data[start + MARKER_PREFIX_LENGTH + 1] == '"')
			return json_scan_fail(&p->scan, at, "a marker stands among the records");
		record_escape_marker(p->out, start);
	}
	if (!p->r->skips_validation)
		buf_add_char(p->out, '\n');
	p->count++;
	return after;
}

static const char *parse_hive_line(struct record_splitter *p, const char *at)
{
	const char *newline = memchr(at, '\n', (size_t)(p->scan.end - at));

	if (!newline)
		return json_scan_fail(&p->scan, p->scan.end, "the line is cut short");
	buf_add(p->out, at, (size_t)(newline + 1 - at));
	p->count++;
	return newline + 1;
}

/* Enters the array of an object that has one of the wrappers, or else parses it as a record. */
static const char *parse_wrapper(struct record_splitter *p, const char *start)
{
	struct records *r = p->r;
	struct json_scan *s = &p->scan;
	struct json_span name;
	bool more;
	const char *at = json_enter(s, start, '}', &more);

	for (; more; at = json_advance(s, at, '}', &more)) {
		if (!(at = json_read_name(s, at, &name)))
			return NULL;
		for (const char *const *wrapper = r->wrappers; *at == '[' && *wrapper; wrapper++) {
			if (!json_string_is(name, *wrapper))
				continue;
			r->wrapper = *wrapper;
			r->in_wrapper = true;
			r->state = RECORDS_FIRST;
			r->envelope.length = 0;
			buf_add(&r->envelope, start, (size_t)(at + 1 - start));
			return skip_text(p, start, at + 1);
		}
		if (!(at = json_skip_value(s, at, 0)))
			return NULL;
	}
	if (!at)
		return NULL;
	r->wrappers = NULL;
	return parse_record(p, start);
}

static const char *leave_array(struct record_splitter *p, const char *start)
{
	struct json_scan *s = &p->scan;
	const char *at = start + 1;
	struct json_span name;

	for (bool more = p->r->in_wrapper; more;) {
		at = json_advance(s, at, '}', &more);
		if (more && (at = json_read_name(s, at, &name)))
			at = json_skip_value(s, at, 0);
		if (!at)
			return NULL;
	}
	if (p->r->in_wrapper)
		buf_add(&p->r->envelope, start, (size_t)(at - start));
	p->r->in_wrapper = false;
	p->r->state = RECORDS_OUTSIDE;
	return skip_text(p, start, at);
}

/* Consumes one record or delimiter. A failure changes nothing that a retry would see. */
static const char *parse_next_item(struct record_splitter *p, const char *at)
{
	struct records *r = p->r;

	if (r->state == RECORDS_OUTSIDE) {
		if (r->accepts_hive_format && *at != '[' && *at != '{')
			return parse_hive_line(p, at);
		if (*at != '[')
			return r->wrappers && *at == '{' ? parse_wrapper(p, at)
							 : parse_record(p, at);
		r->state = RECORDS_FIRST;
		return at + 1;
	}
	if (*at == ']' && r->state != RECORDS_AFTER_COMMA)
		return leave_array(p, at);
	if (r->state == RECORDS_AFTER_ITEM) {
		if (*at != ',')
			return json_scan_fail(&p->scan, at, "expected ',' or ']'");
		r->state = RECORDS_AFTER_COMMA;
		return at + 1;
	}
	if ((at = parse_record(p, at)))
		r->state = RECORDS_AFTER_ITEM;
	return at;
}

/* No JSON value holds a '}', a line end and a '{' in a row, so what comes before can be copied
 * without parsing. */
static const char *copy_unchecked_prefix(struct record_splitter *p, const char *text)
{
	const char *newline = p->scan.end;

	while ((newline = memrchr(text, '\n', (size_t)(newline - text))) && newline > text + 1) {
		if (newline[1] == '{' && newline[newline[-1] == '\r' ? -2 : -1] == '}') {
			buf_add(p->out, text, (size_t)(newline + 1 - text));
			return newline + 1;
		}
	}
	return text;
}

/* Files that were joined have a byte order mark between them, but never inside an array. */
static const char *skip_gap(struct record_splitter *p, const char *at)
{
	return p->r->state == RECORDS_OUTSIDE ? records_skip_separators(&p->scan, at)
					      : json_skip_whitespace(&p->scan, at);
}

/* Called with what is left in `raw`, which is the start of a record or nothing. */
static int check_remainder(struct records *r, bool is_last, struct error *err)
{
	r->min_raw_length =
		r->raw.length <= ROW_MAX_BYTES / 2 ? 2 * r->raw.length : ROW_MAX_BYTES + 1;
	if (r->raw.length > ROW_MAX_BYTES)
		return error_set(err, ERR_FAILED,
				 "line %" PRIu64 ": a record is over the limit of %zu MiB",
				 r->lines + 1, ROW_MAX_BYTES / MIB);
	if (!is_last || (r->raw.length == 0 && r->state == RECORDS_OUTSIDE))
		return 0;
	error_set(err, ERR_TRUNCATED, "input stopped inside %s line %" PRIu64,
		  r->raw.length ? "the record that starts on" : "an array, on", r->lines + 1);
	return error_add_hint(err, "the file is incomplete: copy or write it again");
}

int records_split(struct records *r, bool is_last, struct buf *out, size_t *count,
		  struct error *err)
{
	if (!is_last && r->raw.length < r->min_raw_length)
		return 0;
	if (is_last && r->accepts_hive_format && r->raw.length &&
	    r->raw.data[r->raw.length - 1] == '}')
		buf_add_char(&r->raw, '\n');
	const char *text = buf_get_text(&r->raw), *at = text;
	struct record_splitter p = {r, {.end = text + r->raw.length}, out, 0};

	if (r->skips_validation && !r->wrappers && r->state == RECORDS_OUTSIDE)
		at = copy_unchecked_prefix(&p, text);
	while ((at = skip_text(&p, at, skip_gap(&p, at))) < p.scan.end) {
		const char *next = parse_next_item(&p, at);

		if (!next)
			break;
		at = next;
	}
	if (!r->skips_validation &&
	    records_check_utf8(text, (size_t)(at - text), r->lines + 1, err) < 0)
		return -1;
	/* A file that was cut may have gained a line end since, from an editor or from awk. */
	if (p.scan.error_position &&
	    p.scan.error_position + strspn(p.scan.error_position, "\r\n") < p.scan.end)
		return records_reject(&p.scan, text, r->lines + 1, err);
	*count += p.count;
	r->lines += count_newlines(text, at);
	buf_drop_front(&r->raw, (size_t)(at - text));
	return check_remainder(r, is_last, err);
}

void records_release(struct records *r)
{
	buf_release(&r->raw);
	buf_release(&r->envelope);
}
