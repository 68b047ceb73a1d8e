/* Helpers for jansson, which is for markers, state and API calls and never for rows.
 * Each getter accepts NULL for `object`. */
#pragma once
#include "base/buf.h"
#include "base/error.h"
#include "base/list.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The member at a dotted path such as "status.state", or NULL. */
json_t *json_get_member(const json_t *object, const char *path);
/* That member if it is a string, else NULL. */
const char *json_get_text(const json_t *object, const char *path);
/* Whether that member is the string `text`. */
bool json_has_text(const json_t *object, const char *path, const char *text);
/* That member if it is an integer or a string that holds one, else `fallback`. */
int64_t json_get_int(const json_t *object, const char *path, int64_t fallback);
/* Whether `array` holds the string `text`. */
bool json_array_has(const json_t *array, const char *text);
json_t *json_from_list(const struct list *list);
/* Appends `value` on one line, without a newline. */
void buf_add_json(struct buf *b, const json_t *value);
/* Reads one object or array, after a byte order mark if there is one. Returns NULL on failure;
 * the message gives the position but never quotes the text, which may be secret.
 * Rejects text whose values would need over 200 MiB of memory. */
json_t *json_parse(const char *text, size_t length, struct error *err);
/* A string in which anything that is not UTF-8 has become '?'. For messages, never for data. */
json_t *json_make_lossy_string(const char *text);
