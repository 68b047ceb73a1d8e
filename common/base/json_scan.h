/* The one JSON scanner of the row path. It checks RFC 8259's grammar and converts nothing, so no
 * number passes through a double. UTF-8 is for the caller to check, a block at a time.
 *
 * The text lies in a struct buf, for its slack, and the byte at `end` is a newline or a NUL. Each
 * step takes a position and returns the next one, or NULL with `error_position` and `error_message`
 * set. */
#pragma once
#include "base/buf.h"
#include "base/error.h"
#include "base/vector.h"

#include <stdbool.h>

/* As deep as BigQuery's JSON type goes. */
#define JSON_MAX_DEPTH 500

/* Set `end`; the rest starts as 0. */
struct json_scan {
	const char *end;
	const char *error_position; /* `end` if the text is only truncated */
	const char *error_message;
	/* Steps set these and never clear them. */
	bool saw_whitespace, saw_escape;
};

/* A span of the unmodified text. A string has its quotes. */
struct json_span {
	const char *text;
	size_t length;
};

extern const char json_too_deep_message[]; /* an `error_message` */

COLD static inline const char *json_scan_fail(struct json_scan *s, const char *at,
					      const char *error_message)
{
	s->error_position = MIN(at, s->end);
	s->error_message = error_message;
	return NULL;
}

const char *json_skip_whitespace_run(struct json_scan *s, const char *at);
const char *json_skip_string_rest(struct json_scan *s, const char *at);

/* Never fails. */
static ALWAYS_INLINE const char *json_skip_whitespace(struct json_scan *s, const char *at)
{
	return unlikely((unsigned char)*at <= ' ') ? json_skip_whitespace_run(s, at) : at;
}

/* Bit i says whether byte i ends the unescaped part of a string. */
static ALWAYS_INLINE uint32_t json_find_string_stops(bytes16 v)
{
	return VECTOR_MATCHES((v <= 0x1f) | (v == '"') | (v == '\\'));
}

/* From the opening quote to past the closing one. */
static ALWAYS_INLINE const char *json_skip_string(struct json_scan *s, const char *at)
{
	uint32_t stops;

	for (at++; !(stops = json_find_string_stops(vector_load(at)));)
		at += VECTOR_SIZE;
	at += __builtin_ctz(stops);
	return unlikely(*at != '"') ? json_skip_string_rest(s, at) : at + 1;
}

/* From a member's name to its value. */
static ALWAYS_INLINE const char *json_read_name(struct json_scan *s, const char *at,
						struct json_span *name)
{
	if (unlikely(*at != '"'))
		return json_scan_fail(s, at, "expected a name in double quotes");
	name->text = at;
	if (unlikely(!(at = json_skip_string(s, at))))
		return NULL;
	name->length = (size_t)(at - name->text);
	if (unlikely(*at != ':') && *(at = json_skip_whitespace(s, at)) != ':')
		return json_scan_fail(s, at, "expected ':'");
	return json_skip_whitespace(s, at + 1);
}

/* From '{' or '[' to the first item or, if there is none (`more` is false), past `closer`. */
static ALWAYS_INLINE const char *json_enter(struct json_scan *s, const char *at, char closer,
					    bool *more)
{
	at = json_skip_whitespace(s, at + 1);
	*more = *at != closer;
	return at + !*more;
}

/* The same from the end of an item. `more` is false after a failure too. */
static ALWAYS_INLINE const char *json_advance(struct json_scan *s, const char *at, char closer,
					      bool *more)
{
	at = json_skip_whitespace(s, at);
	*more = *at == ',';
	if (*more)
		return json_skip_whitespace(s, at + 1);
	if (unlikely(*at != closer))
		return json_scan_fail(
			s, at, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
	return at + 1;
}

const char *json_skip_number(struct json_scan *s, const char *at);
/* Past any value, which is inside `depth` others. A record counts as -1. */
const char *json_skip_value(struct json_scan *s, const char *at, int depth);

/* Past an object. Sets `values` for those of `names` that it has, and leaves the others. */
const char *json_read_members(struct json_scan *s, const char *at, const char *const *names,
			      size_t count, struct json_span *values);

/* These accept text that has been scanned. */

/* Appends a value without its white space. */
void buf_add_json_compact(struct buf *b, struct json_span value);
/* Appends what a string stands for. Fails on half of a surrogate pair, which UTF-8 cannot hold. */
MUST_CHECK bool buf_add_json_unescaped(struct buf *b, struct json_span string);
/* Whether a string stands for `text`, however it is escaped. */
bool json_string_is(struct json_span string, const char *text);

/* Checks that `record` is one object, and finds its top-level members with the given names.
 * The text of an absent one is NULL; of a repeated one, the last counts. */
MUST_CHECK int json_find_members(const char *record, size_t length, const char *const *names,
				 size_t count, struct json_span *values, struct error *err);
