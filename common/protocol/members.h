/* Moves the members of a JSON object to and from the fields of a struct by a table, so that each
 * stored name is written once. A member of another JSON type than its field counts as absent. */
#pragma once
#include "base/json.h"

#include <stddef.h>

enum member_type {
	MEMBER_TEXT, /* char *, or NULL; bytes that are not UTF-8 are written as '?' */
	MEMBER_FLAG, /* bool; written only if true */
	MEMBER_TIME, /* int64_t, or 0; a timestamp in JSON */
	MEMBER_JSON, /* json_t *, or NULL */
};

/* A table ends with {0}. */
struct member_definition {
	const char *name;
	enum member_type type;
	size_t offset;
};

/* Fills the fields of `record`. Returns the other members of `object`, as a new object. */
json_t *members_parse(const struct member_definition *table, void *record, const json_t *object);
/* Removes a member, and returns it to free; NULL if there is none. */
json_t *members_extract(json_t *object, const char *name);
/* Sets the members for which `record` has a value. */
void members_write(const struct member_definition *table, const void *record, json_t *object);
void members_release(const struct member_definition *table, void *record);
