#include "base/json_scan.h"

#include "base/escape_scan.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistr.h>

#define QUOTED(number) #number
#define NUMBER_TEXT(number) QUOTED(number)

const char json_too_deep_message[] = "nested deeper than " NUMBER_TEXT(JSON_MAX_DEPTH) " levels";

static const char escape_letters[] = "\"\\/bfnrt";
static const char escaped_bytes[] = "\"\\/\b\f\n\r\t";

static bool is_whitespace(char c)
{
	return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

const char *json_skip_whitespace_run(struct json_scan *s, const char *at)
{
	s->saw_whitespace = true;
	while (at < s->end && is_whitespace(*at))
		at++;
	return at;
}

static const char *skip_escape(struct json_scan *s, const char *at)
{
	s->saw_escape = true;
	if (at[1] != 'u')
		return at[1] && strchr(escape_letters, at[1])
			       ? at + 2
			       : json_scan_fail(s, at + 1, "unknown escape in a string");
	for (int i = 2; i < 6; i++)
		if (!isxdigit((unsigned char)at[i]))
			return json_scan_fail(s, at + i, "\\u needs four hex digits");
	return at + 6;
}

/* To the closing quote, a control character or the backslash of an unusual escape. */
SHUFFLES static const char *skip_common_text(const char *at)
{
	for (uint32_t escaped = 0;; at += VECTOR_SIZE) {
		bytes16 v = vector_load(at);
		uint32_t quotes = VECTOR_MATCHES(v == '"');

		escaped = find_escaped_bytes(v, escaped);
		uint32_t stops = (uint16_t)(VECTOR_MATCHES(v < ' ') | (quotes & ~escaped) |
					    (escaped & ~(find_common_escape_letters(v) | quotes)));
		if (stops)
			return at + find_stop_outside_escapes(stops, escaped);
	}
}

const char *json_skip_string_rest(struct json_scan *s, const char *at)
{
	while (*at == '\\') {
		if (!(at = skip_escape(s, at)))
			return NULL;
		if (*at != '\\')
			at = skip_common_text(at);
	}
	if (*at == '"')
		return at + 1;
	return json_scan_fail(s, at, "a string holds a line end or a control character");
}

static ALWAYS_INLINE const char *skip_digits(struct json_scan *s, const char *start)
{
	const char *at = start;
	uint32_t others;

	while (!(others = VECTOR_MATCHES(vector_load(at) - '0' > 9)))
		at += VECTOR_SIZE;
	at += __builtin_ctz(others);
	return unlikely(at == start) ? json_scan_fail(s, at, "expected a digit") : at;
}

const char *json_skip_number(struct json_scan *s, const char *at)
{
	const char *digits = at + (*at == '-');

	if (!(at = skip_digits(s, digits)))
		return NULL;
	if (unlikely((*digits == '0') & (at > digits + 1)))
		return json_scan_fail(s, digits, "a number starts with a zero");
	if (*at == '.' && !(at = skip_digits(s, at + 1)))
		return NULL;
	if (unlikely((*at | 0x20) == 'e'))
		return skip_digits(s, at + 1 + (at[1] == '+' || at[1] == '-'));
	return at;
}

static ALWAYS_INLINE const char *skip_word(struct json_scan *s, const char *at, const char *word)
{
	if (memcmp(at, word, strlen(word)) == 0)
		return at + strlen(word);
	while (*at == *word++)
		at++;
	return json_scan_fail(s, at, "expected a value");
}

static ALWAYS_INLINE const char *skip_scalar(struct json_scan *s, const char *at)
{
	if (*at == '"')
		return json_skip_string(s, at);
	if ((*at >= '0' && *at <= '9') || *at == '-')
		return json_skip_number(s, at);
	if (*at == 't')
		return skip_word(s, at, "true");
	return *at == 'f' ? skip_word(s, at, "false") : skip_word(s, at, "null");
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded */
static const char *skip_container(struct json_scan *s, const char *at, int depth)
{
	char closer = *at == '{' ? '}' : ']';
	struct json_span name;
	bool more;

	if (unlikely(depth >= JSON_MAX_DEPTH))
		return json_scan_fail(s, at, json_too_deep_message);
	for (at = json_enter(s, at, closer, &more); more; at = json_advance(s, at, closer, &more)) {
		if (closer == '}' && !(at = json_read_name(s, at, &name)))
			return NULL;
		at = *at == '{' || *at == '[' ? skip_container(s, at, depth + 1)
					      : skip_scalar(s, at);
		if (unlikely(!at))
			return NULL;
	}
	return at;
}

const char *json_skip_value(struct json_scan *s, const char *at, int depth)
{
	return *at == '{' || *at == '[' ? skip_container(s, at, depth) : skip_scalar(s, at);
}

void buf_add_json_compact(struct buf *b, struct json_span value)
{
	struct json_scan s = {.end = value.text + value.length};
	char *to = buf_reserve(b, value.length);

	for (const char *at = value.text; at < s.end;) {
		if (*at == '"') {
			const char *after = json_skip_string(&s, at);

			to = mempcpy(to, at, (size_t)(after - at));
			at = after;
		} else {
			*to = *at;
			to += (unsigned char)*at++ > ' ';
		}
	}
	buf_advance_to(b, to);
}

static ucs4_t read_code_unit(const char **at)
{
	ucs4_t unit = 0;

	for (int i = 2; i < 6; i++)
		unit = unit << 4 | (ucs4_t)(((*at)[i] & 15) + ((*at)[i] > '9' ? 9 : 0));
	*at += 6;
	return unit;
}

/* Returns the bytes written, or a negative number for half of a pair. */
static int put_code_point(char *to, const char **at)
{
	ucs4_t c = read_code_unit(at);

	if (c >> 10 == 0xd800 >> 10 && (*at)[0] == '\\' && (*at)[1] == 'u') {
		ucs4_t low = read_code_unit(at);

		if (low >> 10 == 0xdc00 >> 10)
			c = 0x10000 + ((c & 0x3ff) << 10 | (low & 0x3ff));
	}
	return u8_uctomb((uint8_t *)to, c, 4);
}

bool buf_add_json_unescaped(struct buf *b, struct json_span string)
{
	const char *at = string.text + 1, *end = string.text + string.length - 1;
	char *to = buf_reserve(b, string.length);

	for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
		to = mempcpy(to, at, (size_t)(escape - at));
		if (escape[1] != 'u' && (at = unescape_common(&to, escape, end, '"')) > escape)
			continue;
		at = escape;
		if (at[1] == 'u') {
			int length = put_code_point(to, &at);

			if (length < 0)
				return false;
			to += length;
		} else {
			*to++ = escaped_bytes[strchr(escape_letters, at[1]) - escape_letters];
			at += 2;
		}
	}
	buf_advance_to(b, mempcpy(to, at, (size_t)(end - at)));
	return true;
}

bool json_string_is(struct json_span string, const char *text)
{
	size_t length = strlen(text);

	if (string.length < length + 2)
		return false;
	if (!memchr(string.text, '\\', string.length))
		return string.length == length + 2 && memcmp(string.text + 1, text, length) == 0;
	struct buf unescaped = {0};
	bool same = buf_add_json_unescaped(&unescaped, string) && unescaped.length == length &&
		    memcmp(unescaped.data, text, length) == 0;
	buf_release(&unescaped);
	return same;
}

const char *json_read_members(struct json_scan *s, const char *at, const char *const *names,
			      size_t count, struct json_span *values)
{
	struct json_span name;
	bool more;

	if (*at != '{')
		return json_scan_fail(s, at, "expected an object");
	for (at = json_enter(s, at, '}', &more); more; at = json_advance(s, at, '}', &more)) {
		const char *value = json_read_name(s, at, &name);

		if (!value || !(at = json_skip_value(s, value, 0)))
			return NULL;
		for (size_t i = 0; i < count; i++)
			if ((name.text[1] == *names[i] || s->saw_escape || !*names[i]) &&
			    json_string_is(name, names[i]))
				values[i] = (struct json_span){value, (size_t)(at - value)};
	}
	return at;
}

int json_find_members(const char *record, size_t length, const char *const *names, size_t count,
		      struct json_span *values, struct error *err)
{
	struct json_scan s = {.end = record + length};

	for (size_t i = 0; i < count; i++)
		values[i] = (struct json_span){0};
	const char *at =
		json_read_members(&s, json_skip_whitespace(&s, record), names, count, values);
	if (at && (at = json_skip_whitespace(&s, at)) < s.end)
		at = json_scan_fail(&s, at, "text follows the object");
	if (at)
		return 0;
	return error_set(err, ERR_FAILED, "not valid JSON at byte %td: %s",
			 s.error_position - record + 1, s.error_message);
}
