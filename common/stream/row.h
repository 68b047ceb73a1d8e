/* The lines of a row stream: fields with COPY's text escapes, joined by tabs. */
#pragma once
#include "base/calendar.h"
#include "protocol/schema.h"
#include "stream/escapes.h"

#define ROW_NULL "\\N"

/* Ends the row that starts at offset `start` and whose last field has a tab after it. */
void row_finish(struct buf *rows, size_t start);

/* A field as it stands in the line, escapes and all. */
struct field {
	const char *text;
	size_t length;
};

static inline bool field_is_null(struct field f)
{
	return f.length == 2 && f.text[0] == '\\' && f.text[1] == 'N';
}

/* Splits a line, given without its newline. Stores up to `max` fields, and returns how many the
 * line has. */
size_t row_split(const char *line, size_t length, struct field *fields, size_t max);

/* Appends the start of a value, quoted and made printable, for a message. */
void buf_add_excerpt(struct buf *b, const char *text, size_t length);
/* Appends "row id=7" from a line's key fields, or "row 12" if there is no key. For messages. */
void buf_add_row_name(struct buf *b, const struct schema *schema, const char *line, size_t length,
		      uint64_t number);
