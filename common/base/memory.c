#include "base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *require_allocation(void *memory)
{
	if (!memory) {
		fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
		_Exit(1);
	}
	return memory;
}

void *xmalloc(size_t size)
{
	return require_allocation(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return require_allocation(calloc(count ? count : 1, size));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	return require_allocation(reallocarray(memory, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
	return require_allocation(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return require_allocation(strndup(text, length));
}

char *xasprintf(const char *format, ...)
{
	char *text;
	va_list args;

	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	return require_allocation(length < 0 ? NULL : text);
}

char *xstrdup_or_null(const char *text)
{
	return text ? xstrdup(text) : NULL;
}
