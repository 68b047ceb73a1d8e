/* The text formats of fields were chosen so that most of a field is copied as it stands, sixteen
 * bytes at a time, up to the next byte that ends it or needs an escape. */
#include "format/json/ndjson.h"

#include "base/escape_scan.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/vector.h"
#include "format/json/json_text.h"
#include "format/row_error.h"
#include "stream/row.h"

#define MAX_EXACT_INTEGER (((int64_t)1 << 53) - 1)

enum value_style { AS_STRING, AS_INTEGER, AS_FLOAT, AS_BOOL, AS_JSON };

struct column_member {
	struct buf label; /* ,"name": */
	enum value_style style;
};

struct ndjson {
	const struct header *header;
	struct column_member *members;
	size_t count;
	size_t fixed_capacity; /* for a record, apart from its values' text */
	bool omit_nulls;
	struct buf unescaped, minified;
	struct error cause;
};

/* Where a row is being read and its record written. Each copy_ leaves `from` at the byte that
 * ends the field, and returns false for a bad value. */
struct copy_cursor {
	const char *from;
	char *to;
};

static ALWAYS_INLINE bool is_field_end(char c)
{
	return c == '\t' || c == '\n' || c == '\r';
}

/* Copies what needs no more than a backslash before each quote, up to a control character or an
 * escape that differs in JSON. */
SHUFFLES static struct copy_cursor copy_common_text(struct copy_cursor p)
{
	for (uint32_t escaped = 0;; p.from += VECTOR_SIZE) {
		bytes16 v = vector_load(p.from);
		uint32_t quotes = VECTOR_MATCHES(v == '"');

		escaped = find_escaped_bytes(v, escaped);
		uint32_t stops = (uint16_t)(VECTOR_MATCHES(v < ' ') |
					    (escaped & ~find_common_escape_letters(v)));
		char *end = vector_put_backslashed(p.to, v, quotes);
		if (stops) {
			int consumed = find_stop_outside_escapes(stops, escaped);

			p.to += consumed + __builtin_popcount(quotes & ((stops & -stops) - 1));
			return (struct copy_cursor){p.from + consumed, p.to};
		}
		p.to = end;
	}
}

/* Takes and returns the cursor by value, so that the caller's can stay in registers. */
static struct copy_cursor copy_escaped_text(struct copy_cursor p)
{
	while (p = copy_common_text(p), !is_field_end(*p.from)) {
		int c = (unsigned char)*p.from++;

		if (c == '\\' && (c = row_read_escape(&p.from)) < 0)
			return (struct copy_cursor){p.from, NULL};
		p.to = put_json_byte(p.to, (char)c);
	}
	return p;
}

static ALWAYS_INLINE bool copy_string(struct copy_cursor *p)
{
	uint32_t specials;

	*p->to++ = '"';
	for (;; p->from += 2 * (size_t)VECTOR_SIZE, p->to += 2 * (size_t)VECTOR_SIZE) {
		bytes16 first = vector_load(p->from), second = vector_load(p->from + VECTOR_SIZE);

		specials = VECTOR_MATCHES((first < ' ') | (first == '"') | (first == '\\')) |
			   VECTOR_MATCHES((second < ' ') | (second == '"') | (second == '\\'))
				   << VECTOR_SIZE;
		vector_store(p->to, first);
		vector_store(p->to + VECTOR_SIZE, second);
		if (specials)
			break;
	}
	p->from += __builtin_ctz(specials);
	p->to += __builtin_ctz(specials);
	if (!is_field_end(*p->from) && !(*p = copy_escaped_text(*p)).to)
		return false;
	*p->to++ = '"';
	return true;
}

/* Copies up to 32 bytes of a number and returns its length. Bit i of `others` is set where byte i
 * is not a digit. */
static ALWAYS_INLINE size_t copy_number(const struct copy_cursor *p, uint32_t *others)
{
	bytes16 first = vector_load(p->from), second = vector_load(p->from + VECTOR_SIZE);
	uint64_t ends = VECTOR_MATCHES(first < ' ') | VECTOR_MATCHES(second < ' ') << VECTOR_SIZE;
	int length = __builtin_ctzll(ends | (uint64_t)1 << 32);

	vector_store(p->to, first);
	vector_store(p->to + VECTOR_SIZE, second);
	*others = VECTOR_MATCHES(first - '0' > 9) | VECTOR_MATCHES(second - '0' > 9) << VECTOR_SIZE;
	*others &= (uint32_t)(((uint64_t)1 << length) - 1);
	return (size_t)length;
}

static ALWAYS_INLINE bool advance_cursor(struct copy_cursor *p, size_t length)
{
	p->from += length;
	p->to += length;
	return true;
}

static ALWAYS_INLINE bool copy_integer(struct copy_cursor *p)
{
	uint32_t others;
	size_t length = copy_number(p, &others);
	unsigned negative = *p->from == '-';
	int64_t value;

	/* Up to fifteen digits are exact in a double. */
	if (others == negative && length - negative - 1 < 15 &&
	    ((p->from[negative] != '0') | (length == 1)))
		return advance_cursor(p, length);
	if (!parse_int64(p->from, length, &value) || json_measure_number(p->from, length) != length)
		return false;
	if (value >= -MAX_EXACT_INTEGER && value <= MAX_EXACT_INTEGER)
		return advance_cursor(p, length);
	return copy_string(p);
}

static ALWAYS_INLINE bool copy_float(struct copy_cursor *p)
{
	uint32_t others;
	size_t length = copy_number(p, &others);
	unsigned negative = *p->from == '-';
	uint32_t inner = others - negative;
	size_t point = (size_t)__builtin_ctz(inner | 1U << 31);

	/* The common case, digits around one point, needs no per-byte check. */
	if (inner == 1U << point && p->from[point] == '.' && point > negative &&
	    point + 1 < length && ((p->from[negative] != '0') | (point == negative + 1)))
		return advance_cursor(p, length);
	if (length > 0 && json_measure_number(p->from, length) == length)
		return advance_cursor(p, length);
	return (text_is_word(p->from, length, "NaN") ||
		text_is_word(p->from + negative, length - negative, "Infinity")) &&
	       copy_string(p);
}

static ALWAYS_INLINE bool copy_bool(struct copy_cursor *p)
{
	bool is_false = *p->from == 'f';

	memcpy(p->to, p->from, 8);
	advance_cursor(p, 4 + (size_t)is_false);
	return memcmp(p->from - 4, is_false ? "alse" : "true", 4) == 0;
}

static struct copy_cursor copy_json(struct ndjson *n, struct copy_cursor p)
{
	const struct copy_cursor failed = {p.from, NULL};
	const char *start = p.from;

	while (!is_field_end(*p.from))
		p.from++;
	n->unescaped.length = n->minified.length = 0;
	if (!buf_add_unescaped(&n->unescaped, start, (size_t)(p.from - start)))
		return failed;
	if (json_minify(&n->minified, buf_get_text(&n->unescaped), n->unescaped.length, &n->cause) <
	    0)
		return failed;
	p.to = put_bytes(p.to, n->minified.data, n->minified.length);
	return p;
}

static ALWAYS_INLINE bool copy_value(struct ndjson *n, enum value_style style,
				     struct copy_cursor *p)
{
	if (style == AS_STRING)
		return copy_string(p);
	if (style == AS_INTEGER)
		return copy_integer(p);
	if (style == AS_FLOAT)
		return copy_float(p);
	if (style == AS_BOOL)
		return copy_bool(p);
	*p = copy_json(n, *p);
	return p->to != NULL;
}

/* Returns the number of columns, or the index of the invalid one. */
static ALWAYS_INLINE size_t copy_row(struct ndjson *n, struct copy_cursor *p)
{
	const struct column_member *m = n->members, *last = m + n->count - 1;
	char *record = p->to;

	for (;; m++, p->from++) {
		bool is_null = memcmp(p->from, ROW_NULL, 2) == 0;

		if (!is_null || !n->omit_nulls) {
			size_t length = m->label.length;

			for (size_t i = 0; i < length; i += VECTOR_SIZE)
				vector_store(p->to + i, vector_load(m->label.data + i));
			p->to += length;
			if (is_null)
				p->to = put_bytes(p->to, "null", 4);
		}
		if (is_null)
			p->from += 2;
		else if (unlikely(!copy_value(n, m->style, p)))
			return (size_t)(m - n->members);
		if (m == last || unlikely(*p->from != '\t'))
			break;
	}
	p->from += *p->from == '\r'; /* a stream saved with CRLF */
	if (unlikely(m != last || *p->from++ != '\n'))
		return (size_t)(m - n->members);
	*record = '{';
	p->to = put_bytes(p->to + (p->to == record), "}\n", 2);
	return n->count;
}

COLD static int reject_value(const struct ndjson *n, const struct lines *rows, const char *line,
			     size_t index, struct error *err)
{
	const char *field = line;

	for (; index > 0; index--)
		field = (const char *)rawmemchr(field, '\t') + 1;
	if (!n->cause.kind)
		return reject_field(n->header, rows, field, NULL, err);
	reject_field(n->header, rows, field, n->cause.message, err);
	return error_add_hint(err, "without --plain, JSON is kept as a string");
}

COLD static int reject_size(const struct ndjson *n, const struct lines *rows, const char *line,
			    size_t size, struct error *err)
{
	char *reason = xasprintf("%zu bytes as JSON, over BigQuery's limit of %zu MiB", size,
				 ROW_MAX_BYTES / MIB);

	reject_row(n->header, rows, line, reason, err);
	free(reason);
	return error_add_hint(err, "leave out the row with 'db-extract --where', "
				   "or its widest column with --select");
}

int ndjson_convert(struct ndjson *n, const struct lines *rows, struct buf *out, struct error *err)
{
	const char *end = rows->text.data + rows->text.length;
	size_t valid = utf8_get_valid_length(rows->text.data, rows->text.length);
	struct copy_cursor p = {.from = rows->text.data};

	if (valid < rows->text.length)
		return reject_field(n->header, rows, rows->text.data + valid, "is not UTF-8", err);
	while (p.from < end) {
		const char *line = p.from;
		/* Worst-case capacity costs only address space, until it is used. */
		char *record = buf_reserve(out, n->fixed_capacity + JSON_ESCAPE_MAX_SIZE *
									    (size_t)(end - line));

		p.to = record;
		size_t copied = copy_row(n, &p);
		if (unlikely(copied < n->count))
			return reject_value(n, rows, line, copied, err);
		if (unlikely((size_t)(p.to - record) > ROW_MAX_BYTES))
			return reject_size(n, rows, line, (size_t)(p.to - record), err);
		buf_advance_to(out, p.to);
	}
	return 0;
}

static enum value_style choose_style(enum type_kind kind, const struct ndjson_options *options)
{
	switch (kind) {
	case TYPE_INT64:
		return AS_INTEGER;
	case TYPE_FLOAT64:
		return AS_FLOAT;
	case TYPE_BOOL:
		return AS_BOOL;
	case TYPE_JSON:
		return options->inline_json ? AS_JSON : AS_STRING;
	default:
		return AS_STRING;
	}
}

struct ndjson *ndjson_new(const struct header *header, const struct ndjson_options *options)
{
	struct ndjson *n = xcalloc(1, sizeof(*n));

	n->header = header;
	n->count = header->schema.count;
	n->members = xcalloc(n->count, sizeof(*n->members));
	n->omit_nulls = options->omit_nulls;
	n->fixed_capacity = strlen("{}\n");
	for (size_t i = 0; i < n->count; i++) {
		const struct column *column = &header->schema.columns[i];
		struct column_member *m = &n->members[i];

		buf_add_char(&m->label, ',');
		buf_add_json_string(&m->label, column->name, strlen(column->name));
		buf_add_char(&m->label, ':');
		m->style = choose_style(column->type.kind, options);
		n->fixed_capacity += m->label.length + strlen("null");
	}
	return n;
}

void ndjson_free(struct ndjson *n)
{
	if (!n)
		return;
	for (size_t i = 0; i < n->count; i++)
		buf_release(&n->members[i].label);
	free(n->members);
	buf_release(&n->unescaped);
	buf_release(&n->minified);
	free(n);
}
