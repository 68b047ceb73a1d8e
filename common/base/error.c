#include "base/error.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Appends to `text`, cutting between characters if it is full. */
PRINTF_LIKE(3, 0) static void append_list(char *text, size_t size, const char *format, va_list args)
{
	size_t used = strlen(text);

	if ((size_t)vsnprintf(text + used, size - used, format, args) < size - used)
		return;
	size_t cut = size - sizeof("...");
	while (cut > 0 && (text[cut] & 0xc0) == 0x80)
		cut--;
	memcpy(text + cut, "...", sizeof("..."));
}

PRINTF_LIKE(3, 4) static void append(char *text, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	append_list(text, size, format, args);
	va_end(args);
}

int error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
	struct error next = {.kind = kind};
	va_list args;

	va_start(args, format);
	append_list(next.message, sizeof(next.message), format, args);
	va_end(args);
	*err = next;
	return -1;
}

int error_set_errno(struct error *err, const char *format, ...)
{
	int cause = errno;
	struct error next = {.kind = cause == ENOENT ? ERR_NOT_FOUND : ERR_FAILED};
	va_list args;

	va_start(args, format);
	append_list(next.message, sizeof(next.message), format, args);
	va_end(args);
	append(next.message, sizeof(next.message), ": %s", strerror(cause));
	*err = next;
	return -1;
}

int error_wrap(struct error *err, const char *format, ...)
{
	char message[sizeof(err->message)] = "";
	va_list args;

	va_start(args, format);
	append_list(message, sizeof(message), format, args);
	va_end(args);
	append(message, sizeof(message), ": %s", err->message);
	memcpy(err->message, message, sizeof(message));
	return -1;
}

int error_add_hint(struct error *err, const char *format, ...)
{
	va_list args;

	if (err->hint[0])
		append(err->hint, sizeof(err->hint), "\n");
	va_start(args, format);
	append_list(err->hint, sizeof(err->hint), format, args);
	va_end(args);
	return -1;
}

void error_clear(struct error *err)
{
	err->kind = ERR_NONE;
	err->reason = NULL;
	err->message[0] = err->hint[0] = '\0';
}

int error_get_exit_status(const struct error *err)
{
	switch (err->kind) {
	case ERR_USAGE:
		return 2;
	case ERR_TRUNCATED:
		return 3;
	case ERR_CONFLICT:
		return 4;
	case ERR_DIFFERENT:
		return 5;
	case ERR_RETRY:
		return 75;
	case ERR_INTERRUPTED:
	case ERR_UPSTREAM:
		return err->status;
	case ERR_READER_GONE:
		return 128 + SIGPIPE;
	default:
		return 1;
	}
}
