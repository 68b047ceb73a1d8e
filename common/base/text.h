/* C strings, and files and replies that hold one value, such as a token. */
#pragma once
#include "base/error.h"

#include <stdbool.h>

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Either may be NULL. */
static inline bool text_is_equal(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

/* What to put after a directory's path, before a name in it: "/" or nothing. */
static inline const char *get_missing_slash(const char *path)
{
	return *path && path[strlen(path) - 1] != '/' ? "/" : "";
}

/* Whether the `length` bytes at `text` are exactly `word`. */
static inline bool text_is_word(const char *text, size_t length, const char *word)
{
	return length == strlen(word) && memcmp(text, word, length) == 0;
}

bool text_is_utf8(const char *text);
/* Removes the whitespace around `text`, in place, and returns its new start. */
char *text_trim(char *text);
/* A trimmed copy without a byte order mark, to free. NULL if nothing is left. */
char *text_copy_trimmed(const char *text);
/* The same for a file; an empty one is an error. */
char *text_read_value(const char *path, struct error *err);
