#include "null_columns.h"

#include "base/memory.h"

static bool is_omitted(const struct table_schema *table_schema, const struct column *column)
{
	const char *type = json_string_value(json_object_get(table_schema->columns, column->name));

	return column->inference == INFERRED_NULL && strcmp(type ?: "", "string") != 0;
}

bool *omit_null_columns(const struct schema *schema, const struct table_schema *table_schema,
			struct schema *remaining)
{
	struct schema stored = {0};
	bool *omitted = xcalloc(schema->count + 1, sizeof(*omitted));

	for (size_t i = 0; i < schema->count; i++) {
		const struct column *column = &schema->columns[i];

		if ((omitted[i] = is_omitted(table_schema, column) && !schema_is_key(schema, i)))
			continue;
		struct column *copy = schema_add(&stored, column->name, column->type);
		copy->comment = xstrdup_or_null(column->comment);
		copy->inference = column->inference;
	}
	/* A Parquet file needs a column. */
	if (stored.count == 0 || stored.count == schema->count) {
		schema_release(&stored);
		free(omitted);
		return NULL;
	}
	for (size_t i = 0; i < schema->key_count; i++)
		schema_add_key(&stored,
			       (size_t)schema_find(&stored, schema->columns[schema->key[i]].name));
	*remaining = stored;
	return omitted;
}
