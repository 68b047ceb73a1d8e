#include "stream/row.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "protocol/marker.h"

#include <inttypes.h>

#define EXCERPT_BYTES 80

void row_finish(struct buf *rows, size_t start)
{
	rows->data[rows->length - 1] = '\n';
	if (unlikely(is_marker(rows->data + start, rows->length - start))) {
		buf_add_char(rows, '\0');
		memmove(rows->data + start + 1, rows->data + start, rows->length - start - 1);
		rows->data[start] = '\\';
	}
}

size_t row_split(const char *line, size_t length, struct field *fields, size_t max)
{
	const char *end = line + length;

	for (size_t count = 0;; count++) {
		const char *tab = memchr(line, '\t', (size_t)(end - line));

		if (count < max)
			fields[count] = (struct field){line, (size_t)((tab ? tab : end) - line)};
		if (!tab)
			return count + 1;
		line = tab + 1;
	}
}

void buf_add_excerpt(struct buf *b, const char *text, size_t length)
{
	size_t at = 0;

	buf_add_char(b, '\'');
	while (at < length && at < EXCERPT_BYTES) {
		unsigned char c = (unsigned char)text[at];
		size_t size = (size_t)1 + (c >= 0xc0) + (c >= 0xe0) + (c >= 0xf0);

		if (c < ' ' || size > length - at ||
		    utf8_get_valid_length(text + at, size) < size) {
			buf_printf(b, "\\x%02x", c);
			size = 1;
		} else {
			buf_add(b, text + at, size);
		}
		at += size;
	}
	buf_add_text(b, at < length ? "...'" : "'");
}

void buf_add_row_name(struct buf *b, const struct schema *schema, const char *line, size_t length,
		      uint64_t number)
{
	struct field *fields = xcalloc(schema->count, sizeof(*fields));
	size_t count = row_split(line, length, fields, schema->count);

	if (schema->key_count == 0 || count != schema->count)
		buf_printf(b, "row %" PRIu64, number);
	for (size_t i = 0; count == schema->count && i < schema->key_count; i++) {
		const struct column *column = &schema->columns[schema->key[i]];
		struct field f = fields[schema->key[i]];

		buf_printf(b, "%s%s=", i ? ", " : "row ", column->name);
		if (field_is_null(f))
			buf_add_text(b, "NULL");
		else if (column->type.kind == TYPE_INT64 && f.length <= 20 &&
			 strspn(f.text, "-0123456789") >= f.length)
			buf_add(b, f.text, f.length);
		else
			buf_add_excerpt(b, f.text, f.length);
	}
	free(fields);
}
