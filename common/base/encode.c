#include "base/encode.h"

#include "base/shuffle.h"

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define BASE64_BYTES 12 /* for a vector of digits */

/* A group of three bytes is a 24-bit number, in a word. */
#if BYTE_ORDER == LITTLE_ENDIAN
#define GROUP_TO_WORD(at) (at) + 2, (at) + 1, at, at
#define WORD_TO_GROUP(at) (at) + 2, (at) + 1, at
#define TO_BYTE(index) (8 * (index))
#else
#define GROUP_TO_WORD(at) at, at, (at) + 1, (at) + 2
#define WORD_TO_GROUP(at) (at) + 1, (at) + 2, (at) + 3
#define TO_BYTE(index) (24 - 8 * (index))
#endif

typedef int8_t signed16 __attribute__((vector_size(VECTOR_SIZE)));

static ALWAYS_INLINE bytes16 encode_base64_vector(bytes16 bytes)
{
	const bytes16 groups = {GROUP_TO_WORD(0), GROUP_TO_WORD(3), GROUP_TO_WORD(6),
				GROUP_TO_WORD(9)};
	words4 w = (words4)vector_shuffle(bytes, groups);
	bytes16 v = (bytes16)((w >> 18 & 63) << TO_BYTE(0) | (w >> 12 & 63) << TO_BYTE(1) |
			      (w >> 6 & 63) << TO_BYTE(2) | (w & 63) << TO_BYTE(3));
	/* From a value to its digit, for each stretch of the alphabet. */
	const bytes16 steps = {'A', 'a' - 26, (uint8_t)('0' - 52), (uint8_t)('+' - 62),
			       (uint8_t)('/' - 63)};
	signed16 s = (signed16)v;

	return v + vector_shuffle(steps, (bytes16)(-(s > 25) - (s > 51) - (s > 61) - (s > 62)));
}

SHUFFLES static char *encode_base64(char *to, const uint8_t *from, size_t length)
{
	uint8_t rest[2 * VECTOR_SIZE] = {0};
	char digits[2 * VECTOR_SIZE];

	for (; length >= VECTOR_SIZE; from += BASE64_BYTES, length -= BASE64_BYTES) {
		vector_store(to, encode_base64_vector(vector_load(from)));
		to += VECTOR_SIZE;
	}
	memcpy(rest, from, length);
	vector_store(digits, encode_base64_vector(vector_load(rest)));
	vector_store(digits + VECTOR_SIZE, encode_base64_vector(vector_load(rest + BASE64_BYTES)));
	memset(digits + (4 * length + 2) / 3, '=', 2);
	return put_bytes(to, digits, BASE64_LENGTH(length));
}

char *put_base64(char *to, const void *data, size_t length)
{
	return length ? encode_base64(to, data, length) : to;
}

/* The values of sixteen digits. Bit i of `others` is set where byte i is none. */
static ALWAYS_INLINE bytes16 decode_base64_vector(bytes16 v, uint32_t *others)
{
	bytes16 upper = (bytes16)(v - 'A' < 26), lower = (bytes16)(v - 'a' < 26);
	bytes16 digit = (bytes16)(v - '0' < 10), plus = (bytes16)(v == '+'),
		slash = (bytes16)(v == '/');

	*others = vector_get_top_bits(~(upper | lower | digit | plus | slash));
	return (upper & (v - 'A')) | (lower & (v - ('a' - 26))) | (digit & (v + (52 - '0'))) |
	       (plus & 62) | (slash & 63);
}

SHUFFLES static bool decode_base64(char *to, const char *text, size_t digits)
{
	const bytes16 groups = {WORD_TO_GROUP(0), WORD_TO_GROUP(4), WORD_TO_GROUP(8),
				WORD_TO_GROUP(12)};

	for (size_t at = 0; at < digits; at += VECTOR_SIZE, to += BASE64_BYTES) {
		uint32_t others;
		words4 w = (words4)decode_base64_vector(vector_load(text + at), &others);

		if (others && (size_t)__builtin_ctz(others) < digits - at)
			return false;
		w = (w >> TO_BYTE(0) & 63) << 18 | (w >> TO_BYTE(1) & 63) << 12 |
		    (w >> TO_BYTE(2) & 63) << 6 | (w >> TO_BYTE(3) & 63);
		vector_store(to, vector_shuffle((bytes16)w, groups));
	}
	return true;
}

char *put_from_base64(char *to, const char *text, size_t length)
{
	size_t digits = length;

	while (digits > 0 && length - digits < 2 && text[digits - 1] == '=')
		digits--;
	return length % 4 == 0 && decode_base64(to, text, digits) ? to + digits * 3 / 4 : NULL;
}

char *put_hex(char *to, const void *data, size_t length)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *from = data;

	/* Four bytes at a time: spread the nibbles over a word, and lift those above 9 to 'a'. */
	for (; length >= 4; from += 4, length -= 4) {
		uint64_t spread =
			from[0] | from[1] << 16 | (uint64_t)from[2] << 32 | (uint64_t)from[3] << 48;
		uint64_t nibbles = (spread >> 4 | spread << 8) & 0x0f0f0f0f0f0f0f0f;
		uint64_t letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
		uint64_t text = htole64(nibbles + 0x3030303030303030 + letters * ('a' - '0' - 10));

		to = put_bytes(to, &text, sizeof(text));
	}
	for (size_t i = 0; i < length; i++) {
		*to++ = digits[from[i] >> 4];
		*to++ = digits[from[i] & 15];
	}
	return to;
}
