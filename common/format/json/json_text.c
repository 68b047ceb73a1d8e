#include "format/json/json_text.h"

#include "base/encode.h"

char *put_json_byte(char *to, char c)
{
	static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n',
				       ['\f'] = 'f', ['\r'] = 'r', [' ' - 1] = 0};

	if ((unsigned char)c < ' ') {
		if (!letters[(int)c])
			return put_hex(mempcpy(to, "\\u00", 4), &c, 1);
		c = letters[(int)c];
		*to++ = '\\';
	} else if (c == '"' || c == '\\') {
		*to++ = '\\';
	}
	*to = c;
	return to + 1;
}

void buf_add_json_string(struct buf *b, const char *text, size_t length)
{
	char *to = buf_reserve(b, JSON_ESCAPE_MAX_SIZE * length + 2);

	*to++ = '"';
	for (size_t i = 0; i < length; i++)
		to = put_json_byte(to, text[i]);
	*to++ = '"';
	buf_advance_to(b, to);
}

static inline const char *skip_digits(const char *at, const char *end)
{
	while (at < end && *at >= '0' && *at <= '9')
		at++;
	return at;
}

size_t json_measure_number(const char *text, size_t length)
{
	const char *end = text + length, *digits = text + (length && *text == '-');
	const char *at = skip_digits(digits, end);

	if (at == digits || (*digits == '0' && at > digits + 1))
		return 0;
	if (at < end && *at == '.') {
		digits = at + 1;
		if ((at = skip_digits(digits, end)) == digits)
			return 0;
	}
	if (at < end && (*at | 0x20) == 'e') {
		digits = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
		if ((at = skip_digits(digits, end)) == digits)
			return 0;
	}
	return (size_t)(at - text);
}

int json_minify(struct buf *out, const char *text, size_t length, struct error *err)
{
	/* The scanner needs slack and a NUL, so it reads a copy, beyond where the result goes. */
	char *copy = buf_reserve(out, 2 * length + 2) + length + 1;
	struct json_scan s = {.end = copy + length};

	*(char *)mempcpy(copy, text, length) = '\0';
	const char *at = json_skip_value(&s, json_skip_whitespace(&s, copy), 0);
	if (at && (at = json_skip_whitespace(&s, at)) == s.end) {
		buf_add_json_compact(out, (struct json_span){copy, length});
		return 0;
	}
	if (s.error_message == json_too_deep_message)
		return error_set(err, ERR_FAILED, "is JSON %s", s.error_message);
	return error_set(err, ERR_FAILED, "is not valid JSON (at byte %td)",
			 (at ? at : s.error_position) - copy + 1);
}
