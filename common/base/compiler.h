/* Compiler attributes, and the few helpers that every file needs. */
#pragma once
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COLD __attribute__((cold))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* mempcpy(), which strict C11 leaves as a call even for a few constant bytes. */
static inline char *put_bytes(void *to, const void *from, size_t length)
{
	return (char *)memcpy(to, from, length) + length;
}
