/* The one growable byte buffer. Starts as {0}. */
#pragma once
#include "base/compiler.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

/* Vector code may read and write this far past the reserved bytes of any buffer. */
#define BUF_SLACK 128

struct buf {
	char *data;
	size_t length;
	size_t capacity;
};

void buf_grow(struct buf *b, size_t extra);

/* Allocates `extra` more bytes and returns where they go. Follow with buf_advance_to(). */
static inline char *buf_reserve(struct buf *b, size_t extra)
{
	if (unlikely(b->capacity - b->length <= extra))
		buf_grow(b, extra);
	return b->data + b->length;
}

static inline void buf_advance_to(struct buf *b, const char *end)
{
	b->length = (size_t)(end - b->data);
}

static inline void buf_add(struct buf *b, const void *data, size_t length)
{
	char *to = buf_reserve(b, length);

	if (length)
		memcpy(to, data, length);
	b->length += length;
}

static inline void buf_add_char(struct buf *b, char c)
{
	*buf_reserve(b, 1) = c;
	b->length++;
}

static inline void buf_add_text(struct buf *b, const char *text)
{
	buf_add(b, text, strlen(text));
}

/* Between quotes, with each quote inside doubled, as SQL has it. */
void buf_add_quoted(struct buf *b, const char *text, char quote);
PRINTF_LIKE(2, 3) void buf_printf(struct buf *b, const char *format, ...);
PRINTF_LIKE(2, 0) void buf_vprintf(struct buf *b, const char *format, va_list args);
/* The contents as a C string, valid until the buffer changes. */
char *buf_get_text(struct buf *b);
/* Transfers the contents to the caller as a C string, and leaves the buffer as {0}. */
char *buf_detach(struct buf *b);
void buf_drop_front(struct buf *b, size_t length);
void buf_release(struct buf *b);
