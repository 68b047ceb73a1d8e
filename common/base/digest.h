#pragma once
#include <stddef.h>

#define SHA256_SIZE 32
#define SHA256_HEX_BUFFER_SIZE (2 * SHA256_SIZE + 1)

/* The SHA-256 of `data` in lower-case hex, as a C string in `hex`, which it returns. */
char *compute_sha256_hex(char hex[SHA256_HEX_BUFFER_SIZE], const void *data, size_t length);
