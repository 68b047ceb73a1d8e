#include "lake/table_schema.h"

#include "format/parquet/parquet.h"
#include "protocol/members.h"

#define KEY_COLUMN "column"
#define KEY_ZONE "zone"

static const struct member_definition schema_members[] = {
	{"files", MEMBER_TEXT, offsetof(struct table_schema, file_pattern)},
	{"partition_keys", MEMBER_JSON, offsetof(struct table_schema, partition_keys)},
	{"columns", MEMBER_JSON, offsetof(struct table_schema, columns)},
	{"dropped_columns", MEMBER_JSON, offsetof(struct table_schema, dropped_columns)},
	{0},
};

struct table_schema table_schema_from_json(const json_t *object)
{
	struct table_schema schema = {.exists = object != NULL};

	schema.unknown_members = members_parse(schema_members, &schema, object);
	return schema;
}

json_t *table_schema_to_json(const struct table_schema *schema)
{
	if (!schema->exists)
		return NULL;
	json_t *object = json_object();

	members_write(schema_members, schema, object);
	json_object_update(object, schema->unknown_members);
	return object;
}

void table_schema_release(struct table_schema *schema)
{
	members_release(schema_members, schema);
	json_decref(schema->unknown_members);
}

static char *format_file_pattern(const struct header *header)
{
	struct buf pattern = {0};

	for (size_t i = 0; i < header->partition_key_count; i++) {
		const struct partition_key *key = &header->partition_keys[i];

		buf_printf(&pattern, "%s=%s/", key->name, key->format ? key->format : "*");
	}
	buf_printf(&pattern, "*.%s", header->format);
	return buf_detach(&pattern);
}

/* The zone that determines the key's values, or NULL. A date or a datetime is formatted as it is.
 */
static const char *get_effective_zone(const struct header *header, const struct partition_key *key)
{
	int index = schema_find(&header->schema, key->column);
	enum type_kind kind = index < 0 ? TYPE_STRING : header->schema.columns[index].type.kind;

	return kind == TYPE_DATE || kind == TYPE_DATETIME ? NULL : key->zone;
}

static struct table_schema describe_stream(const struct header *header)
{
	json_t *columns = json_object(), *keys = json_object();
	char type[TYPE_NAME_BUFFER_SIZE];

	for (size_t i = 0; i < header->partition_key_count; i++) {
		const struct partition_key *key = &header->partition_keys[i];

		json_object_set_new(keys, key->name,
				    json_pack("{ss ss*}", KEY_COLUMN, key->column, KEY_ZONE,
					      get_effective_zone(header, key)));
	}
	for (size_t i = 0; i < header->schema.count; i++)
		json_object_set_new(
			columns, header->schema.columns[i].name,
			json_string(type_format_name(type, header->schema.columns[i].type)));
	return (struct table_schema){.exists = true,
				     .file_pattern = format_file_pattern(header),
				     .partition_keys = keys,
				     .columns = columns,
				     .dropped_columns = json_object()};
}

void table_schema_update(struct table_schema *schema, const struct header *header, bool is_replace)
{
	struct table_schema next = describe_stream(header);
	const char *name;
	json_t *type;

	if (!is_replace)
		json_object_update_missing(next.columns, schema->columns);
	json_object_update(next.dropped_columns, schema->dropped_columns);
	json_object_update(next.dropped_columns, schema->columns);
	json_object_foreach(next.columns, name, type)
		json_object_del(next.dropped_columns, name);
	table_schema_release(schema);
	*schema = next;
}

static int check_partition_key(const json_t *old, const struct header *header,
			       const struct partition_key *key, struct error *err)
{
	const char *column = json_get_text(old, KEY_COLUMN), *zone = json_get_text(old, KEY_ZONE);
	const char *new_zone = get_effective_zone(header, key);

	if (column && strcmp(column, key->column) != 0)
		return error_set(
			err, ERR_FAILED,
			"partition key '%s' is from column '%s' in the table, but from '%s' in the stream",
			key->name, column, key->column);
	if (zone && new_zone && strcmp(zone, new_zone) != 0)
		return error_set(
			err, ERR_FAILED,
			"partition key '%s' has --timezone %s in the table, but %s in the stream",
			key->name, zone, new_zone);
	return 0;
}

int table_schema_check_partitioning(const struct table_schema *schema, const struct header *header,
				    struct error *err)
{
	char *pattern = format_file_pattern(header);
	int rc = 0;

	if (schema->file_pattern && strcmp(schema->file_pattern, pattern) != 0)
		rc = error_set(err, ERR_FAILED, "the table's files are %s, but the stream's are %s",
			       schema->file_pattern, pattern);
	free(pattern);
	for (size_t i = 0; rc == 0 && i < header->partition_key_count; i++) {
		const struct partition_key *key = &header->partition_keys[i];

		rc = check_partition_key(json_object_get(schema->partition_keys, key->name), header,
					 key, err);
	}
	if (rc < 0)
		err->reason = REASON_NEEDS_RESYNC;
	return rc;
}

static bool has_same_stored_type(const char *old_name, struct type type)
{
	char old_text[TYPE_NAME_BUFFER_SIZE], new_text[TYPE_NAME_BUFFER_SIZE];
	struct type old;

	return type_parse(old_name, &old) &&
	       strcmp(type_format_name(old_text, parquet_get_stored_type(old)),
		      type_format_name(new_text, parquet_get_stored_type(type))) == 0;
}

static int check_types(const json_t *types, const struct header *header, bool compares_storage,
		       struct error *err)
{
	char type[TYPE_NAME_BUFFER_SIZE];

	for (size_t i = 0; i < header->schema.count; i++) {
		const struct column *column = &header->schema.columns[i];
		const char *old = json_string_value(json_object_get(types, column->name));

		if (!old || strcmp(old, type_format_name(type, column->type)) == 0 ||
		    (compares_storage && has_same_stored_type(old, column->type)))
			continue;
		error_set(err, ERR_FAILED, "column '%s' is %s in the table, but %s in the stream",
			  column->name, old, type);
		err->reason = REASON_NEEDS_RESYNC;
		return error_add_hint(err, "convert it with --type '%s=%s'", column->name, old);
	}
	return 0;
}

int table_schema_check_types(const struct table_schema *schema, const struct header *header,
			     struct error *err)
{
	return check_types(schema->columns, header, false, err);
}

int table_schema_check_stored_types(const struct table_schema *schema, const struct header *header,
				    struct error *err)
{
	if (check_types(schema->columns, header, true, err) < 0)
		return -1;
	return check_types(schema->dropped_columns, header, true, err);
}
