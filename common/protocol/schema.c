#include "protocol/schema.h"

#include "base/memory.h"
#include "protocol/column_name.h"

static const char *const inference_names[INFERENCE_COUNT] = {
	[INFERRED_NULL] = "null",	    [INFERRED_TYPED] = "typed",
	[INFERRED_STRING] = "string",	    [INFERRED_MIXED] = "mixed",
	[INFERRED_AMBIGUOUS] = "ambiguous",
};

const char *inference_get_name(enum inference inference)
{
	return inference_names[inference];
}

enum inference inference_parse(const char *name)
{
	for (enum inference i = INFERRED_NULL; name && i < INFERENCE_COUNT; i++)
		if (strcmp(name, inference_names[i]) == 0)
			return i;
	return INFERRED_NONE;
}

struct column *schema_add(struct schema *schema, const char *name, struct type type)
{
	if ((schema->count & (schema->count - 1)) == 0)
		schema->columns =
			xreallocarray(schema->columns, schema->count * 2, sizeof(*schema->columns));
	schema->columns[schema->count] = (struct column){.name = xstrdup(name), .type = type};
	return &schema->columns[schema->count++];
}

void schema_add_key(struct schema *schema, size_t index)
{
	if (schema_is_key(schema, index))
		return;
	schema->key = xreallocarray(schema->key, schema->key_count + 1, sizeof(*schema->key));
	schema->key[schema->key_count++] = index;
}

int schema_find(const struct schema *schema, const char *name)
{
	for (size_t i = 0; i < schema->count; i++)
		if (strcmp(schema->columns[i].name, name) == 0)
			return (int)i;
	return -1;
}

bool schema_is_key(const struct schema *schema, size_t index)
{
	for (size_t i = 0; i < schema->key_count; i++)
		if (schema->key[i] == index)
			return true;
	return false;
}

bool schema_find_collision(const struct schema *schema, size_t *first, size_t *second)
{
	json_t *indexes = json_object(), *earlier = NULL;

	for (size_t i = 0; i < schema->count && !earlier; i++) {
		char *folded = column_name_fold(schema->columns[i].name);

		earlier = json_object_get(indexes, folded);
		if (!earlier)
			json_object_set_new(indexes, folded, json_integer((json_int_t)i));
		*first = (size_t)json_integer_value(earlier);
		*second = i;
		free(folded);
	}
	bool found = earlier != NULL;
	json_decref(indexes);
	return found;
}

void schema_reset_null_inference(struct schema *schema)
{
	for (size_t i = 0; i < schema->count; i++)
		if (schema->columns[i].inference == INFERRED_NULL)
			schema->columns[i].inference = INFERRED_STRING;
}

void schema_to_json(const struct schema *schema, json_t *object)
{
	json_t *columns = json_array(), *key = json_array();
	char type[TYPE_NAME_BUFFER_SIZE];

	for (size_t i = 0; i < schema->count; i++) {
		const struct column *c = &schema->columns[i];

		json_array_append_new(
			columns, json_pack("{ss ss so* ss*}", "name", c->name, "type",
					   type_format_name(type, c->type), "comment",
					   c->comment ? json_make_lossy_string(c->comment) : NULL,
					   "inferred", inference_get_name(c->inference)));
	}
	for (size_t i = 0; i < schema->key_count; i++)
		json_array_append_new(key, json_string(schema->columns[schema->key[i]].name));
	json_object_set_new(object, "columns", columns);
	json_object_set_new(object, "key", key);
}

static int add_from_json(struct schema *schema, const json_t *entry, struct error *err)
{
	const char *name = json_get_text(entry, "name"), *type_text = json_get_text(entry, "type");
	struct type type;

	/* A name that starts with '$' could make a record look like a marker. */
	if (!name || !*name || *name == '$')
		return error_set(err, ERR_FAILED, "column %zu has no usable name",
				 schema->count + 1);
	if (!type_text || !type_parse(type_text, &type))
		return error_set(err, ERR_FAILED, "column '%s' has no type among " TYPE_NAMES,
				 name);
	struct column *column = schema_add(schema, name, type);
	column->comment = xstrdup_or_null(json_get_text(entry, "comment"));
	column->inference = inference_parse(json_get_text(entry, "inferred"));
	return 0;
}

int schema_from_json(struct schema *schema, const json_t *object, struct error *err)
{
	const json_t *columns = json_get_member(object, "columns"),
		     *key = json_get_member(object, "key");
	size_t i, first, second;
	json_t *entry;

	if (json_array_size(columns) > SCHEMA_MAX_COLUMNS ||
	    json_array_size(key) > SCHEMA_MAX_COLUMNS)
		return error_set(err, ERR_FAILED, "more than %d columns", SCHEMA_MAX_COLUMNS);
	json_array_foreach(columns, i, entry)
		if (add_from_json(schema, entry, err) < 0)
			return -1;
	if (schema_find_collision(schema, &first, &second))
		return error_set(err, ERR_FAILED, "columns '%s' and '%s' have the same name",
				 schema->columns[first].name, schema->columns[second].name);
	json_array_foreach(key, i, entry) {
		int index =
			json_is_string(entry) ? schema_find(schema, json_string_value(entry)) : -1;

		if (index < 0)
			return error_set(err, ERR_FAILED, "the key is not among the columns");
		schema_add_key(schema, (size_t)index);
	}
	return 0;
}

void schema_release(struct schema *schema)
{
	for (size_t i = 0; i < schema->count; i++) {
		free(schema->columns[i].name);
		free(schema->columns[i].comment);
	}
	free(schema->columns);
	free(schema->key);
	*schema = (struct schema){0};
}
