#include "base/buf.h"

#include "base/memory.h"

#include <stdio.h>

void buf_grow(struct buf *b, size_t extra)
{
	size_t needed = b->length + extra + 1;
	size_t grown = b->capacity + b->capacity / 2 + 64;

	b->capacity = MAX(needed, grown);
	b->data = xreallocarray(b->data, b->capacity + BUF_SLACK, 1);
}

void buf_add_quoted(struct buf *b, const char *text, char quote)
{
	buf_add_char(b, quote);
	for (; *text; text++) {
		if (*text == quote)
			buf_add_char(b, quote);
		buf_add_char(b, *text);
	}
	buf_add_char(b, quote);
}

void buf_vprintf(struct buf *b, const char *format, va_list args)
{
	va_list measured;

	va_copy(measured, args);
	size_t length = (size_t)vsnprintf(NULL, 0, format, measured);
	va_end(measured);
	vsnprintf(buf_reserve(b, length), length + 1, format, args);
	b->length += length;
}

void buf_printf(struct buf *b, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buf_vprintf(b, format, args);
	va_end(args);
}

char *buf_get_text(struct buf *b)
{
	*buf_reserve(b, 0) = '\0';
	return b->data;
}

char *buf_detach(struct buf *b)
{
	char *text = buf_get_text(b);

	*b = (struct buf){0};
	return text;
}

void buf_drop_front(struct buf *b, size_t length)
{
	b->length -= length;
	if (b->length)
		memmove(b->data, b->data + length, b->length);
}

void buf_release(struct buf *b)
{
	free(b->data);
	*b = (struct buf){0};
}
