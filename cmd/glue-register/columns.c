#include "columns.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "format/parquet/parquet.h"
#include "protocol/column_name.h"

#include <ctype.h>
#include <strings.h>

#define MAX_GLUE_TEXT_LENGTH 255 /* of a name or a comment in Glue */
#define MAPPING "mapping."
#define SUFFIX_BUFFER_SIZE 7
#define INT64_DIGITS 19

struct column_merge {
	const struct dataset *d;
	json_t *columns, *settings;
	bool can_map, is_case_sensitive, allow_lossy;
	json_t *by_member; /* the table's columns, by what they read in a file */
	json_t *names;	   /* that are taken, each with its column unless it is a key */
	json_t *retyped;
};

json_t *get_or_add_member(json_t *object, const char *name, json_t *empty)
{
	if (json_typeof(json_object_get(object, name) ?: json_null()) == json_typeof(empty))
		json_decref(empty);
	else
		json_object_set_new(object, name, empty);
	return json_object_get(object, name);
}

static void truncate_utf8(char *text, size_t max)
{
	text[utf8_find_first_error(text, strnlen(text, max))] = '\0';
}

char *sanitize_name(const char *name)
{
	char *sanitized = column_name_fold(name);

	for (char *at = sanitized; *at; at++)
		if (isascii(*at) && !isalnum((unsigned char)*at))
			*at = '_';
	return sanitized;
}

bool column_is_key(const struct dataset *d, const struct column *column)
{
	for (size_t i = 0; i < d->keys.count; i++)
		if (column_names_are_equal(d->keys.items[i], column->name))
			return true;
	return false;
}

static bool is_instant(struct type type)
{
	return type.kind == TYPE_DATETIME || type.kind == TYPE_TIMESTAMP;
}

static struct type get_declared_type(const struct dataset *d, const struct column *column)
{
	char *folded = column_name_fold(column->name);
	const char *chosen = json_string_value(json_object_get(d->types, folded));
	struct type type = column->type;

	free(folded);
	/* Athena's timestamp drops microseconds, and it and Spectrum need different formats. */
	if (!(chosen && type_parse(chosen, &type)) && !d->is_parquet && is_instant(type))
		type.kind = TYPE_STRING;
	return parquet_get_stored_type(type);
}

const char *column_format_type(char name[TYPE_NAME_BUFFER_SIZE], const struct dataset *d,
			       const struct column *column)
{
	static const char *const names[] = {
		[TYPE_BOOL] = "boolean",       [TYPE_INT64] = "bigint",
		[TYPE_FLOAT64] = "double",     [TYPE_STRING] = "string",
		[TYPE_BYTES] = "binary",       [TYPE_DATE] = "date",
		[TYPE_DATETIME] = "timestamp", [TYPE_TIMESTAMP] = "timestamp",
	};
	struct type type = get_declared_type(d, column);

	if (type.kind == TYPE_DECIMAL)
		return type_format_name(name, type);
	snprintf(name, TYPE_NAME_BUFFER_SIZE, "%s", names[type.kind]);
	return name;
}

static bool parse_decimal(const char *text, struct type *type)
{
	struct buf packed = {0};

	for (; *text; text++)
		if (*text != ' ')
			buf_add_char(&packed, *text);
	bool is_decimal = type_parse(buf_get_text(&packed), type) && type->kind == TYPE_DECIMAL;
	buf_release(&packed);
	return is_decimal && type->precision;
}

/* Whether a column of the type `had` shows every value of `column`. */
static bool can_represent(const char *existing, const struct dataset *d,
			  const struct column *column)
{
	struct type type = get_declared_type(d, column), capacity;
	char name[TYPE_NAME_BUFFER_SIZE];

	if (strcasecmp(existing, column_format_type(name, d, column)) == 0)
		return true;
	if (d->is_parquet)
		return type.kind == TYPE_DECIMAL && parse_decimal(existing, &capacity) &&
		       capacity.precision == type.precision && capacity.scale == type.scale;
	if (strcasecmp(existing, "string") == 0)
		return true;
	if (type.kind == TYPE_INT64)
		type = (struct type){TYPE_DECIMAL, INT64_DIGITS, 0};
	return type.kind == TYPE_DECIMAL && parse_decimal(existing, &capacity) &&
	       capacity.scale >= type.scale &&
	       capacity.precision - capacity.scale >= type.precision - type.scale;
}

static bool has_base_type(const char *type, const char *const *base_types)
{
	size_t length = strcspn(type, "(< ");

	for (; *base_types; base_types++)
		if (strlen(*base_types) == length && strncasecmp(type, *base_types, length) == 0)
			return true;
	return false;
}

/* Whether `had` is the type of `column` with a smaller range, so that some values fit. */
static bool is_narrower_type(const char *existing, const struct dataset *d,
			     const struct column *column)
{
	static const char *const narrower_types[][5] = {
		[TYPE_INT64] = {"tinyint", "smallint", "int", "integer"},
		[TYPE_FLOAT64] = {"float", "real"},
		[TYPE_DECIMAL] = {"decimal"},
		[TYPE_STRING] = {"char", "varchar"},
	};
	size_t kind = get_declared_type(d, column).kind;

	return kind < ARRAY_LENGTH(narrower_types) && has_base_type(existing, narrower_types[kind]);
}

/* Whether `had` is a type that a user chose for values that a stream's type would make text. */
static bool is_chosen_type(const char *existing, const struct column *column)
{
	static const char *const nested_types[] = {"array", "map", "struct", NULL};

	if (is_instant(column->type))
		return strcasecmp(existing, "timestamp") == 0;
	return column->type.kind == TYPE_JSON && has_base_type(existing, nested_types);
}

static int check_type(const struct column_merge *e, json_t *existing, const struct column *column,
		      struct error *err)
{
	const struct dataset *d = e->d;
	const char *name = json_get_text(existing, "Name"),
		   *type = json_get_text(existing, "Type") ?: "";
	bool is_chosen = (d->has_given_schema || !d->is_parquet) && is_chosen_type(type, column);
	bool is_narrower = is_chosen || is_narrower_type(type, d, column);
	char capacity[TYPE_NAME_BUFFER_SIZE];

	if (can_represent(type, d, column) || (is_chosen && d->has_given_schema) ||
	    (is_narrower && e->allow_lossy))
		return 0;
	column_format_type(capacity, d, column);
	if (d->replaces_all_files && !is_chosen && !d->has_given_schema) {
		json_array_append_new(e->retyped, json_string(name));
		return json_object_set_new(existing, "Type", json_string(capacity));
	}
	/* A JSON reader converts each value; a Parquet reader fails on a column of another type. */
	bool is_readable = is_narrower || !d->is_parquet || d->has_given_schema;
	if (is_readable && e->allow_lossy)
		return 0;
	error_set(err, ERR_FAILED, "column '%s' is %s, which cannot show every %s in %s", name,
		  type, capacity, d->has_given_schema ? "--schema" : "the files");
	err->reason = REASON_NEEDS_RESYNC;
	error_add_hint(err, "in Athena: ALTER TABLE ... CHANGE COLUMN `%s` `%s` %s", name, name,
		       capacity);
	return is_readable ? error_add_hint(err, "or give --allow-lossy if every value fits") : -1;
}

const char *serde_get_mapping(const json_t *settings, const char *column)
{
	char *setting = xasprintf(MAPPING "%s", column);
	const char *member = json_string_value(json_object_get(settings, setting));

	free(setting);
	return member;
}

void serde_set_mapping(json_t *settings, const char *column, const char *member)
{
	char *setting = xasprintf(MAPPING "%s", column);

	json_object_set_new(settings, setting, json_string(member));
	free(setting);
}

static char *build_member_key(const struct column_merge *e, const char *member)
{
	return e->is_case_sensitive ? xstrdup(member) : column_name_fold(member);
}

static void index_column(struct column_merge *e, json_t *column)
{
	char *name = column_name_fold(json_get_text(column, "Name") ?: "");
	const char *mapped = serde_get_mapping(e->settings, name);
	char *key = build_member_key(e, e->can_map && mapped ? mapped : name);

	json_object_set(e->by_member, key, column);
	json_object_set(e->names, name, column);
	free(key);
	free(name);
}

/* The reader of JSON can be told which member a column has, so any name can be sanitized. */
static char *add_mapped_name(struct column_merge *e, const char *member, const char *given)
{
	char *base_name = sanitize_name(given);

	truncate_utf8(base_name, MAX_REDSHIFT_NAME_LENGTH - SUFFIX_BUFFER_SIZE);
	char *name = xstrdup(base_name);
	for (int n = 2; json_object_get(e->names, name); n++) {
		free(name);
		name = xasprintf("%s_%d", base_name, n);
	}
	char *key = build_member_key(e, member);
	if (strcmp(name, key) != 0 || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
		serde_set_mapping(e->settings, name, member);
	free(key);
	free(base_name);
	return name;
}

static char *validate_column_name(const char *member, struct error *err)
{
	char *name = column_name_fold(member);
	size_t length = strlen(name);

	if (length && length <= MAX_GLUE_TEXT_LENGTH && !strpbrk(name, ",\t\r\n") && *name != ' ' &&
	    name[length - 1] != ' ')
		return name;
	free(name);
	error_set(err, ERR_FAILED,
		  "Athena cannot query a column named '%s': the limit is %d bytes, without a comma "
		  "or a space at either end",
		  member, MAX_GLUE_TEXT_LENGTH);
	error_add_hint(err, RENAME_COLUMN_HINT);
	return NULL;
}

static json_t *build_comment(const struct column *column)
{
	if (!column->comment || !*column->comment)
		return NULL;
	char *text = xstrdup(column->comment);
	truncate_utf8(text, MAX_GLUE_TEXT_LENGTH);
	for (char *at = text; *at; at++)
		if ((unsigned char)*at < ' ')
			*at = ' ';
	json_t *comment = json_string(text);
	free(text);
	return comment;
}

static int merge_column(struct column_merge *e, const struct column *column, json_t *added,
			struct error *err)
{
	const char *member =
		json_string_value(json_object_get(e->d->members, column->name)) ?: column->name;
	char *key = build_member_key(e, member), type[TYPE_NAME_BUFFER_SIZE];
	json_t *existing = json_object_get(e->by_member, key);

	/* The records that were looked at may have lacked a member which earlier ones had. */
	if (!existing && e->d->has_given_schema && !json_object_get(e->d->members, column->name)) {
		free(key);
		key = sanitize_name(column->name);
		existing = json_object_get(e->names, key);
	}
	free(key);
	if (existing)
		return json_is_object(existing) ? check_type(e, existing, column, err) : 0;
	char *name = e->can_map ? add_mapped_name(e, member, column->name)
				: validate_column_name(member, err);
	if (!name)
		return -1;
	json_t *entry =
		json_pack("{ss ss so*}", "Name", name, "Type",
			  column_format_type(type, e->d, column), "Comment", build_comment(column));
	json_array_append_new(e->columns, entry);
	json_array_append_new(added, json_string(name));
	index_column(e, entry);
	free(name);
	return 0;
}

int columns_extend(json_t *storage, const struct dataset *d, bool allow_lossy, json_t *added,
		   json_t *retyped, struct error *err)
{
	json_t *serde = get_or_add_member(storage, "SerdeInfo", json_object());
	struct column_merge e = {
		.d = d,
		.columns = get_or_add_member(storage, "Columns", json_array()),
		.settings = get_or_add_member(serde, "Parameters", json_object()),
		.can_map = json_has_text(serde, "SerializationLibrary", OPENX_SERDE),
		.allow_lossy = allow_lossy,
		.by_member = json_object(),
		.names = json_object(),
		.retyped = retyped,
	};
	const char *ignores_case =
		json_string_value(json_object_get(e.settings, "case.insensitive"));
	int rc = 0;

	e.is_case_sensitive = e.can_map && ignores_case && strcasecmp(ignores_case, "true") != 0;
	for (size_t i = 0; i < json_array_size(e.columns); i++)
		index_column(&e, json_array_get(e.columns, i));
	for (size_t i = 0; i < d->keys.count; i++)
		json_object_set_new(e.names, d->keys.items[i], json_true());
	for (size_t i = 0; rc == 0 && i < d->schema.count; i++)
		if (!column_is_key(d, &d->schema.columns[i]))
			rc = merge_column(&e, &d->schema.columns[i], added, err);
	json_decref(e.by_member);
	json_decref(e.names);
	return rc;
}
