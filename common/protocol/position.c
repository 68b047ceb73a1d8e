#include "protocol/position.h"

#include "base/memory.h"
#include "base/text.h"
#include "protocol/members.h"

static const struct member_definition position_members[] = {
	{"value", MEMBER_TEXT, offsetof(struct position, value)},
	{"reread", MEMBER_FLAG, offsetof(struct position, rereads_value)},
	{"more", MEMBER_FLAG, offsetof(struct position, has_more)},
	{"fingerprint", MEMBER_TEXT, offsetof(struct position, fingerprint)},
	{"cursor", MEMBER_TEXT, offsetof(struct position, cursor)},
	{0},
};

struct position *position_new(void)
{
	struct position *position = xcalloc(1, sizeof(*position));

	position->source_members = json_object();
	return position;
}

static struct partial_read *parse_partial_read(const json_t *object)
{
	struct partial_read *read = xcalloc(1, sizeof(*read));
	json_t *token;
	size_t i;

	read->has_unique_key = json_is_true(json_get_member(object, "unique"));
	read->start_value = xstrdup_or_null(json_get_text(object, "from"));
	json_array_foreach(json_get_member(object, "after"), i, token)
		list_append(&read->last_key, json_string_value(token) ?: "");
	read->row_count = json_get_int(object, "rows", 0);
	read->final_position = position_from_json(json_get_member(object, "then"));
	return read;
}

static json_t *format_partial_read(const struct partial_read *read)
{
	return json_pack("{sb ss? so sI so*}", "unique", read->has_unique_key, "from",
			 read->start_value, "after", json_from_list(&read->last_key), "rows",
			 (json_int_t)read->row_count, "then",
			 position_to_json(read->final_position));
}

static void free_partial_read(struct partial_read *read)
{
	if (!read)
		return;
	free(read->start_value);
	list_release(&read->last_key);
	position_free(read->final_position);
	free(read);
}

struct position *position_from_json(const json_t *object)
{
	if (!json_is_object(object))
		return NULL;
	struct position *position = xcalloc(1, sizeof(*position));
	position->source_members = members_parse(position_members, position, object);
	json_t *partial_read = members_extract(position->source_members, "batch");
	if (json_is_object(partial_read))
		position->partial_read = parse_partial_read(partial_read);
	json_decref(partial_read);
	return position;
}

json_t *position_to_json(const struct position *position)
{
	if (!position)
		return NULL;
	/* A lake stores a hash of this object, so a missing value is always null. */
	json_t *object = json_pack("{sn}", "value");
	members_write(position_members, position, object);
	json_object_update(object, position->source_members);
	if (position->partial_read)
		json_object_set_new(object, "batch", format_partial_read(position->partial_read));
	return object;
}

struct position *position_copy(const struct position *position)
{
	json_t *object = position_to_json(position);
	struct position *copy = position_from_json(object);

	json_decref(object);
	return copy;
}

void position_free(struct position *position)
{
	if (!position)
		return;
	members_release(position_members, position);
	free_partial_read(position->partial_read);
	json_decref(position->source_members);
	free(position);
}

void position_set_value(struct position *position, const char *value)
{
	free(position->value);
	position->value = xstrdup_or_null(value);
}

const struct partial_read *position_get_partial_read(const struct position *position)
{
	const struct partial_read *read = position ? position->partial_read : NULL;

	/* `state-put --set` moves the value, and so begins another read. */
	if (!read || !read->final_position || !text_is_equal(read->start_value, position->value))
		return NULL;
	return read;
}

struct partial_read *position_start_partial_read(struct position *position)
{
	free_partial_read(position->partial_read);
	position->has_more = true;
	position->partial_read = xcalloc(1, sizeof(*position->partial_read));
	position->partial_read->start_value = xstrdup_or_null(position->value);
	return position->partial_read;
}
