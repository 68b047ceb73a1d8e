#include "protocol/members.h"

#include "base/calendar.h"
#include "base/memory.h"

json_t *members_extract(json_t *object, const char *name)
{
	json_t *value = json_incref(json_object_get(object, name));

	json_object_del(object, name);
	return value;
}

static void parse_member(enum member_type type, void *field, json_t *value)
{
	if (type == MEMBER_TEXT)
		*(char **)field = xstrdup_or_null(json_string_value(value));
	else if (type == MEMBER_FLAG)
		*(bool *)field = json_is_true(value);
	else if (type == MEMBER_JSON)
		*(json_t **)field = json_incref(value);
	else if (!parse_instant(json_string_value(value), field))
		*(int64_t *)field = 0;
}

json_t *members_parse(const struct member_definition *table, void *record, const json_t *object)
{
	json_t *other_members = json_object();

	json_object_update(other_members, (json_t *)object);
	for (const struct member_definition *member = table; member->name; member++) {
		parse_member(member->type, (char *)record + member->offset,
			     json_object_get(object, member->name));
		json_object_del(other_members, member->name);
	}
	return other_members;
}

/* NULL for a field without a value. */
static json_t *format_member(enum member_type type, const void *field)
{
	char text[TIME_BUFFER_SIZE];

	if (type == MEMBER_TEXT)
		return *(char *const *)field ? json_make_lossy_string(*(char *const *)field) : NULL;
	if (type == MEMBER_FLAG)
		return *(const bool *)field ? json_true() : NULL;
	if (type == MEMBER_JSON)
		return json_incref(*(json_t *const *)field);
	int64_t time = *(const int64_t *)field;
	return time ? json_string(format_timestamp(text, time)) : NULL;
}

void members_write(const struct member_definition *table, const void *record, json_t *object)
{
	for (const struct member_definition *member = table; member->name; member++)
		json_object_set_new(
			object, member->name,
			format_member(member->type, (const char *)record + member->offset));
}

void members_release(const struct member_definition *table, void *record)
{
	for (const struct member_definition *member = table; member->name; member++) {
		void *field = (char *)record + member->offset;

		if (member->type == MEMBER_TEXT)
			free(*(char **)field);
		else if (member->type == MEMBER_JSON)
			json_decref(*(json_t **)field);
	}
}
