/* JSON on the row path, as text: numbers never pass through a double. */
#pragma once
#include "base/json_scan.h"

/* The maximum size that one byte of a string becomes. */
#define JSON_ESCAPE_MAX_SIZE 6

/* Writes one byte of a string's contents, escaped if it must be. Returns the end. */
char *put_json_byte(char *to, char c);
/* Appends UTF-8 `text` as a JSON string. */
void buf_add_json_string(struct buf *b, const char *text, size_t length);
/* The length of the JSON number that `text` starts with, or 0. */
size_t json_measure_number(const char *text, size_t length);
/* Checks that UTF-8 `text` is one JSON value, and appends it without white space. */
MUST_CHECK int json_minify(struct buf *out, const char *text, size_t length, struct error *err);
