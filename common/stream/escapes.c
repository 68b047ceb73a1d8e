#include "stream/escapes.h"

#include "base/escape_scan.h"

static const char escaped_bytes[] = "\b\t\n\v\f\r\\{";
static const char escape_letters[] = "btnvfr\\{";

static char *put_special(char *to, char c)
{
	if (c == '\0')
		return put_bytes(to, "\\000", 4);
	if (c >= '\b') {
		*to++ = '\\';
		c = c == '\\' ? c : escape_letters[c - '\b'];
	}
	*to = c;
	return to + 1;
}

static inline uint32_t match_special_bytes(bytes16 v)
{
	return VECTOR_MATCHES((v <= '\r') | (v == '\\'));
}

/* Under sixteen bytes, as two words that overlap, so that nothing past the text is read. */
static inline bool copy_short_if_unescaped(char *to, const char *text, size_t length)
{
	uint64_t words[2];

	if (length >= 8) {
		memcpy(&words[0], text, 8);
		memcpy(&words[1], text + length - 8, 8);
		memcpy(to, &words[0], 8);
		memcpy(to + length - 8, &words[1], 8);
	} else if (length >= 4) {
		uint32_t first, last;

		memcpy(&first, text, 4);
		memcpy(&last, text + length - 4, 4);
		memcpy(to, &first, 4);
		memcpy(to + length - 4, &last, 4);
		words[0] = words[1] = (uint64_t)first << 32 | last;
	} else {
		return false;
	}
	return !match_special_bytes(vector_load(words));
}

static char *put_bytewise(char *to, const char *text, const char *end)
{
	for (; text < end; text++) {
		if ((unsigned char)*text <= '\r' || *text == '\\')
			to = put_special(to, *text);
		else
			*to++ = *text;
	}
	return to;
}

SHUFFLES static char *put_vectorized(char *to, const char *text, const char *end)
{
	static const uint8_t letters[VECTOR_SIZE] = {['\b'] = 'b', 't', 'n', 'v', 'f', 'r'};

	for (; end - text >= VECTOR_SIZE; text += VECTOR_SIZE) {
		bytes16 v = vector_load(text), controls = (bytes16)(v <= '\r');
		uint32_t specials = match_special_bytes(v);

		if (!specials) {
			vector_store(to, v);
			to += VECTOR_SIZE;
		} else if (unlikely(VECTOR_MATCHES(v < '\b'))) {
			to = put_bytewise(to, text, text + VECTOR_SIZE);
		} else {
			v = (vector_shuffle(vector_load(letters), v) & controls) | (v & ~controls);
			to = vector_put_backslashed(to, v, specials);
		}
	}
	/* The last sixteen bytes overlap what is done; without escapes, it was copied as is. */
	if (match_special_bytes(vector_load(end - VECTOR_SIZE)))
		return put_bytewise(to, text, end);
	to += end - text;
	vector_store(to - VECTOR_SIZE, vector_load(end - VECTOR_SIZE));
	return to;
}

char *put_field_text(char *to, const char *text, size_t length)
{
	if (length >= VECTOR_SIZE)
		return put_vectorized(to, text, text + length);
	return copy_short_if_unescaped(to, text, length) ? to + length
							 : put_bytewise(to, text, text + length);
}

int row_read_escape(const char **at)
{
	const char *p = *at;
	const char *letter = *p ? strchr(escape_letters, *p) : NULL;

	if (letter) {
		*at = p + 1;
		return escaped_bytes[letter - escape_letters];
	}
	if (p[0] != '0' || p[1] != '0' || p[2] != '0')
		return -1;
	*at = p + 3;
	return 0;
}

char *put_unescaped(char *to, const char *text, size_t length)
{
	for (const char *end = text + length; text < end;) {
		text = unescape_common(&to, text, end, '{');
		for (const char *stop = text + MIN(end - text, VECTOR_SIZE); text < stop;) {
			int c = (unsigned char)*text++;

			if (c == '\\' && ((c = row_read_escape(&text)) < 0 || text > end))
				return NULL;
			*to++ = (char)c;
		}
	}
	return to;
}

bool buf_add_unescaped(struct buf *out, const char *text, size_t length)
{
	char *end = put_unescaped(buf_reserve(out, length), text, length);

	if (end)
		buf_advance_to(out, end);
	return end != NULL;
}
