/* COPY's text escapes, which the fields of a row have. */
#pragma once
#include "base/buf.h"

#include <stdbool.h>

/* The maximum size that put_field_text() writes for `length` bytes. */
#define FIELD_TEXT_MAX_SIZE(length) (4 * (size_t)(length) + 1)

/* Escapes `text`, which need not be followed by slack, into a buffer's reserved capacity. Returns
 * the end of what it wrote. */
char *put_field_text(char *to, const char *text, size_t length);

static inline void buf_add_field_text(struct buf *out, const char *text, size_t length)
{
	buf_advance_to(out,
		       put_field_text(buf_reserve(out, FIELD_TEXT_MAX_SIZE(length)), text, length));
}

/* Reads the escape that follows a backslash at `*at`, and moves `*at` past it. Returns the byte
 * that it stands for, or -1 if it is none of ours. The line's newline must be there to stop it. */
int row_read_escape(const char **at);

/* Undoes put_field_text() for a field in its line. Returns NULL for an unknown escape. */
char *put_unescaped(char *to, const char *text, size_t length);
MUST_CHECK bool buf_add_unescaped(struct buf *out, const char *text, size_t length);
