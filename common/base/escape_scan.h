/* Backslash escapes, sixteen bytes at a time. Rows and JSON share the common ones. */
#pragma once
#include "base/shuffle.h"

/* For sixteen bytes of a text, bit i is set where byte i follows an escaping backslash. `before`
 * is the answer for the sixteen before, whose bit 16 is this one's bit 0. */
static ALWAYS_INLINE uint32_t find_escaped_bytes(bytes16 v, uint32_t before)
{
	const uint32_t odd = 0xaaaaaaaa;
	uint32_t first = before >> VECTOR_SIZE, slashes = VECTOR_MATCHES(v == '\\') & ~first;

	/* In a run, every second backslash escapes. The borrow tells where the run began. */
	return ((((slashes << 1 | odd) - slashes) ^ odd) & slashes) << 1 | first;
}

/* The index of the first of `stops`, or of the backslash that escapes it, which may be -1. */
static ALWAYS_INLINE int find_stop_outside_escapes(uint32_t stops, uint32_t escaped)
{
	int index = __builtin_ctz(stops);

	return index - (int)(escaped >> index & 1);
}

/* Bit i says whether byte i is one of `tnr\`, the common escapes. */
static ALWAYS_INLINE uint32_t find_common_escape_letters(bytes16 v)
{
	static const uint8_t letters[VECTOR_SIZE] = {
		[0] = 1, ['t' & 15] = 't', ['n' & 15] = 'n', ['r' & 15] = 'r', ['\\' & 15] = '\\'};

	return VECTOR_MATCHES(vector_shuffle(vector_load(letters), v) == v);
}

/* Appends at `*out`, which needs a buffer's slack, what the text stands for, while its escapes are
 * the common ones or stand before `literal`. Returns where it stopped, which is outside any escape.
 */
const char *unescape_common(char **out, const char *at, const char *end, char literal);
