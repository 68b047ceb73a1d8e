#pragma once
#include <stddef.h>

/* The length of the longest prefix that is well-formed UTF-8: `length` when all of it is. */
size_t utf8_get_valid_length(const char *text, size_t length);
/* The same, but slower on valid text: it stops at the first error, so it may be called for each. */
size_t utf8_find_first_error(const char *text, size_t length);
