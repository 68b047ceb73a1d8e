/* Numbers to and from text, whatever the locale. Each put_ returns the end of what it wrote. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The buffer size that any put_ here needs; it may overwrite all of it. */
#define NUMBER_BUFFER_SIZE 48

extern const char digit_pairs[200];

static inline char *put_2_digits(char *to, uint32_t value)
{
	memcpy(to, digit_pairs + 2 * (size_t)value, 2);
	return to + 2;
}

static inline char *put_4_digits(char *to, uint32_t value)
{
	return put_2_digits(put_2_digits(to, value / 100), value % 100);
}

char *put_uint64(char *to, uint64_t value);

static inline char *put_int64(char *to, int64_t value)
{
	*to = '-';
	return put_uint64(to + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* The fewest digits that read back as the same value, or NaN, Infinity or -Infinity. */
char *put_double(char *to, double value);
char *put_float(char *to, float value);

/* Each of these parses the entire text or returns false. */
bool parse_int64(const char *text, size_t length, int64_t *value);
/* The nearest double, in strtod()'s syntax, which includes NaN and Infinity. Overflow gives an
 * infinity. Reads only `length` bytes. */
bool parse_double(const char *text, size_t length, double *value);
/* Bytes: "500", "64K", "1.5GiB". Every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
