#include "base/json.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/utf8.h"

/* Allows 16 MiB of the densest document that we write: a lake table's partitions. */
#define MAX_PARSED_SIZE (200 * MIB)

json_t *json_get_member(const json_t *object, const char *path)
{
	const char *dot;

	while ((dot = strchr(path, '.'))) {
		char *name = xstrndup(path, (size_t)(dot - path));

		object = json_object_get(object, name);
		free(name);
		path = dot + 1;
	}
	return json_object_get(object, path);
}

const char *json_get_text(const json_t *object, const char *path)
{
	return json_string_value(json_get_member(object, path));
}

bool json_has_text(const json_t *object, const char *path, const char *text)
{
	const char *found = json_get_text(object, path);

	return found && strcmp(found, text) == 0;
}

int64_t json_get_int(const json_t *object, const char *path, int64_t fallback)
{
	const json_t *member = json_get_member(object, path);
	int64_t value;

	if (json_is_integer(member))
		return json_integer_value(member);
	if (json_is_string(member) &&
	    parse_int64(json_string_value(member), json_string_length(member), &value))
		return value;
	return fallback;
}

json_t *json_from_list(const struct list *list)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_string(list->items[i]));
	return array;
}

bool json_array_has(const json_t *array, const char *text)
{
	const json_t *item;
	size_t i;

	json_array_foreach(array, i, item)
		if (json_is_string(item) && strcmp(json_string_value(item), text) == 0)
			return true;
	return false;
}

static int append_output(const char *text, size_t length, void *b)
{
	buf_add(b, text, length);
	return 0;
}

void buf_add_json(struct buf *b, const json_t *value)
{
	json_dump_callback(value, append_output, b,
			   JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

/* The bytes that jansson allocates for `text`, apart from the characters of its strings. */
static uint64_t estimate_parsed_size(const char *text, size_t length)
{
	/* A comma stands for a number and its slot in an array; a colon for a hash bucket. */
	static const uint8_t token_sizes[256] = {
		['{'] = 224, ['['] = 128, ['"'] = 80, [','] = 48, [':'] = 16};
	uint64_t size = 0;

	for (size_t i = 0; i < length; i++) {
		size += token_sizes[(unsigned char)text[i]];
		if (text[i] != '"')
			continue;
		for (i++; i < length && text[i] != '"'; i++)
			i += text[i] == '\\';
	}
	return size;
}

json_t *json_parse(const char *text, size_t length, struct error *err)
{
	uint64_t parsed_size = estimate_parsed_size(text, length);

	if (parsed_size > MAX_PARSED_SIZE) {
		error_set(
			err, ERR_FAILED,
			"the JSON has too many values: parsing needs about %zu MiB of memory, and "
			"the limit is %zu MiB",
			(size_t)(parsed_size / MIB), MAX_PARSED_SIZE / MIB);
		return NULL;
	}
	size_t skipped = get_bom_length(text, length);
	json_error_t parse_error;
	json_t *value = json_loadb(length ? text + skipped : "", length - skipped, 0, &parse_error);

	if (value)
		return value;
	const char *quoted = strstr(parse_error.text, " near '");
	int shown = (int)(quoted ? (size_t)(quoted - parse_error.text) : strlen(parse_error.text));
	/* Truncation inside a word, an escape or a character is reported as an error in it. */
	bool is_at_end = (size_t)parse_error.position + skipped + 3 >= length && length > 0 &&
			 !strchr("}]\n", text[length - 1]);
	bool cut = is_at_end || json_error_code(&parse_error) == json_error_premature_end_of_input;
	error_set(err, cut ? ERR_TRUNCATED : ERR_FAILED, "invalid JSON at line %d, column %d: %.*s",
		  parse_error.line, parse_error.column, shown, parse_error.text);
	return NULL;
}

json_t *json_make_lossy_string(const char *text)
{
	char *copy = xstrdup(text);
	size_t length = strlen(copy);

	for (size_t at = 0; (at += utf8_find_first_error(copy + at, length - at)) < length;)
		copy[at] = '?';
	json_t *value = json_string(copy);
	free(copy);
	return value;
}
