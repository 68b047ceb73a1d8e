/* Bytes as text. Each put_ returns the end of what it wrote. */
#pragma once
#include <stddef.h>

#define BASE64_LENGTH(length) (((length) + 2) / 3 * 4)

/* The standard alphabet, padded, on one line. */
char *put_base64(char *to, const void *data, size_t length);
/* The reverse, or NULL for other text. Both `to` and `text` need a buffer's slack. */
char *put_from_base64(char *to, const char *text, size_t length);
/* Lower case, two digits a byte. */
char *put_hex(char *to, const void *data, size_t length);
