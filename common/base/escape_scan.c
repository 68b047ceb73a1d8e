#include "base/escape_scan.h"

SHUFFLES static const char *unescape_vectors(char **out, const char *at, const char *end,
					     uint8_t literal)
{
	static const uint8_t bytes[VECTOR_SIZE] = {
		['t' & 15] = '\t', ['n' & 15] = '\n', ['r' & 15] = '\r', ['\\' & 15] = '\\'};
	uint32_t before = 0;
	char *to = *out;

	for (; end - at >= VECTOR_SIZE; at += VECTOR_SIZE) {
		bytes16 v = vector_load(at);
		uint32_t escaped = find_escaped_bytes(v, before),
			 common = find_common_escape_letters(v);

		if (unlikely((uint16_t)(escaped & ~(common | VECTOR_MATCHES(v == literal)))))
			break;
		bytes16 letters = vector_from_bits(escaped & common);
		v = (vector_shuffle(vector_load(bytes), v) & letters) | (v & ~letters);
		to = vector_put_unmarked(to, v, escaped >> 1);
		before = escaped;
	}
	*out = to;
	return at - (before >> VECTOR_SIZE);
}

const char *unescape_common(char **out, const char *at, const char *end, char literal)
{
	return unescape_vectors(out, at, end, (uint8_t)literal);
}
