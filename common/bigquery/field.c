#include "bigquery/field.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "bigquery/cast.h"
#include "bigquery/sql.h"
#include "protocol/column_name.h"

#include <inttypes.h>
#include <strings.h>

#define DESCRIPTION_BYTES 1024
#define MAX_NESTING_DEPTH 15

static const struct {
	const char *name, *legacy_name;
	bool is_ordered;
	struct digits digits;
} type_definitions[] = {
	[BQ_UNKNOWN_TYPE] = {"", NULL, false, {0}},
	[BQ_BOOL] = {"BOOL", "BOOLEAN", true, {0}},
	[BQ_INT64] = {"INT64", "INTEGER", true, {19, 0}},
	[BQ_FLOAT64] = {"FLOAT64", "FLOAT", true, {0}},
	[BQ_NUMERIC] = {"NUMERIC", "DECIMAL", true, {29, 9}},
	[BQ_BIGNUMERIC] = {"BIGNUMERIC", "BIGDECIMAL", true, {38, 38}},
	[BQ_STRING] = {"STRING", NULL, true, {0}},
	[BQ_BYTES] = {"BYTES", NULL, true, {0}},
	[BQ_DATE] = {"DATE", NULL, true, {0}},
	[BQ_TIME] = {"TIME", NULL, true, {0}},
	[BQ_DATETIME] = {"DATETIME", NULL, true, {0}},
	[BQ_TIMESTAMP] = {"TIMESTAMP", NULL, true, {0}},
	[BQ_INTERVAL] = {"INTERVAL", NULL, true, {0}},
	[BQ_RANGE] = {"RANGE", NULL, true, {0}},
	[BQ_JSON] = {"JSON", NULL, false, {0}},
	[BQ_GEOGRAPHY] = {"GEOGRAPHY", NULL, false, {0}},
	[BQ_STRUCT] = {"STRUCT", "RECORD", false, {0}},
};

enum bq_type bq_field_get_type(const json_t *field)
{
	const char *name = json_get_text(field, "type");

	for (size_t i = 0; name && i < ARRAY_LENGTH(type_definitions); i++)
		if (strcasecmp(name, type_definitions[i].name) == 0 ||
		    (type_definitions[i].legacy_name &&
		     strcasecmp(name, type_definitions[i].legacy_name) == 0))
			return (enum bq_type)i;
	return BQ_UNKNOWN_TYPE;
}

bool bq_field_is_repeated(const json_t *field)
{
	const char *mode = json_get_text(field, "mode");

	return mode && strcasecmp(mode, "REPEATED") == 0;
}

const char *bq_field_get_name(const json_t *field)
{
	return json_get_text(field, "name");
}

const char *bq_field_get_type_name(const json_t *field)
{
	return type_definitions[bq_field_get_type(field)].name;
}

bool bq_field_has_type(const json_t *field, enum bq_type type)
{
	return bq_field_get_type(field) == type && !bq_field_is_repeated(field);
}

bool bq_field_is_ordered(const json_t *field)
{
	return type_definitions[bq_field_get_type(field)].is_ordered &&
	       !bq_field_is_repeated(field);
}

bool bq_field_is_reserved(const json_t *field)
{
	const char *name = bq_field_get_name(field);

	return strcasecmp(name, ROW_VERSION_COLUMN) == 0 || strcasecmp(name, LOAD_ID_COLUMN) == 0 ||
	       strcasecmp(name, DELETED_COLUMN) == 0;
}

bool bq_field_get_digits(const json_t *field, struct digits *digits)
{
	int64_t precision = json_get_int(field, "precision", 0);
	int64_t scale = json_get_int(field, "scale", 0);

	*digits = type_definitions[bq_field_get_type(field)].digits;
	if (digits->integer_digits == 0 || bq_field_is_repeated(field))
		return false;
	if (precision > 0 && scale >= 0)
		*digits = (struct digits){precision - scale, scale};
	return true;
}

static void add_parameters(struct buf *sql, const json_t *field)
{
	int64_t precision = json_get_int(field, "precision", 0);
	int64_t length = json_get_int(field, "maxLength", 0);

	if (precision)
		buf_printf(sql, "(%" PRId64 ",%" PRId64 ")", precision,
			   json_get_int(field, "scale", 0));
	else if (length)
		buf_printf(sql, "(%" PRId64 ")", length);
}

void bq_field_add_type(struct buf *sql, const json_t *field, bool with_parameters)
{
	const json_t *members = json_get_member(field, "fields"), *member;
	const json_t *element = json_get_member(field, "rangeElementType");
	size_t i;

	sql_add(sql, "%s%s", bq_field_is_repeated(field) ? "ARRAY<" : "",
		bq_field_get_type_name(field));
	if (with_parameters)
		add_parameters(sql, field);
	if (element)
		sql_add(sql, "<%s>", bq_field_get_type_name(element));
	json_array_foreach(members, i, member) {
		sql_add(sql, "%s%N ", i ? ", " : "<", bq_field_get_name(member));
		bq_field_add_type(sql, member, with_parameters);
	}
	sql_add(sql, "%s%s", json_array_size(members) ? ">" : "",
		bq_field_is_repeated(field) ? ">" : "");
}

bool bq_fields_have_same_type(const json_t *a, const json_t *b, bool with_parameters)
{
	struct buf first = {0}, second = {0};

	bq_field_add_type(&first, a, with_parameters);
	bq_field_add_type(&second, b, with_parameters);
	bool same = strcasecmp(buf_get_text(&first), buf_get_text(&second)) == 0;
	buf_release(&first);
	buf_release(&second);
	return same;
}

static void set_number(json_t *field, const char *name, long value)
{
	json_object_set_new(field, name, json_sprintf("%ld", value));
}

static bool parse_parameters(json_t *field, const char *text)
{
	char *rest;
	long first = strtol(text, &rest, 10);

	if (bq_field_has_type(field, BQ_STRING) || bq_field_has_type(field, BQ_BYTES)) {
		set_number(field, "maxLength", first);
	} else if (bq_field_has_type(field, BQ_NUMERIC) ||
		   bq_field_has_type(field, BQ_BIGNUMERIC)) {
		set_number(field, "precision", first);
		set_number(field, "scale", *rest == ',' ? strtol(rest + 1, &rest, 10) : 0);
	} else {
		return false;
	}
	return first > 0 && strcmp(rest, ")") == 0;
}

json_t *bq_field_parse(const char *name, const char *type)
{
	size_t length = strcspn(type, "(");
	json_t *field = json_pack("{ss ss%}", "name", name, "type", type, length);
	const char *known = bq_field_get_type_name(field);

	if (*known && !bq_field_has_type(field, BQ_STRUCT) && !bq_field_has_type(field, BQ_RANGE) &&
	    (!type[length] || parse_parameters(field, type + length + 1))) {
		json_object_set_new(field, "type", json_string(known));
		return field;
	}
	json_decref(field);
	return NULL;
}

void bq_field_index_build(struct bq_field_index *index, const json_t *fields)
{
	json_t *field;
	size_t i;

	bq_field_index_release(index);
	json_array_foreach(fields, i, field)
		bq_field_index_add(index, field);
}

void bq_field_index_add(struct bq_field_index *index, json_t *field)
{
	char *folded = column_name_fold(bq_field_get_name(field));

	if (!index->by_folded_name)
		index->by_folded_name = json_object();
	json_object_set(index->by_folded_name, folded, field);
	free(folded);
}

json_t *bq_field_index_find(const struct bq_field_index *index, const char *name)
{
	char *folded = column_name_fold(name);
	json_t *field = json_object_get(index->by_folded_name, folded);

	free(folded);
	return field;
}

void bq_field_index_release(struct bq_field_index *index)
{
	json_decref(index->by_folded_name);
	index->by_folded_name = NULL;
}

bool bq_field_has_mark(const json_t *field, const char *sentence)
{
	const char *description = json_get_text(field, "description");

	return description && strstr(description, sentence);
}

void bq_field_add_mark(json_t *field, const char *sentence)
{
	const char *description = json_get_text(field, "description") ?: "";
	size_t length = strnlen(description, DESCRIPTION_BYTES - strlen(sentence) - 1);

	length = utf8_get_valid_length(description, length);
	json_object_set_new(
		field, "description",
		json_sprintf("%.*s%s%s", (int)length, description, length ? "\n" : "", sentence));
}

json_t *bq_fields_find(const json_t *fields, const char *name)
{
	json_t *field;
	size_t i;

	/* Folding is slow, and on a wide table nearly every name matches as it stands. */
	json_array_foreach(fields, i, field)
		if (strcmp(bq_field_get_name(field), name) == 0)
			return field;
	json_array_foreach(fields, i, field)
		if (column_names_are_equal(bq_field_get_name(field), name))
			return field;
	return NULL;
}

bool bq_fields_have_required(const json_t *fields)
{
	json_t *field;
	size_t i;

	json_array_foreach(fields, i, field)
		if (json_has_text(field, "mode", "REQUIRED") ||
		    bq_fields_have_required(json_get_member(field, "fields")))
			return true;
	return false;
}

json_t *bq_fields_find_soft_delete(const json_t *fields)
{
	json_t *field;
	size_t i;

	json_array_foreach(fields, i, field)
		if (bq_field_has_mark(field, SOFT_DELETE_MARK) &&
		    bq_field_has_type(field, BQ_TIMESTAMP))
			return field;
	return NULL;
}

const char *bq_type_from_stream(struct type type)
{
	static const char *const names[] = {
		[TYPE_BOOL] = "BOOL",	      [TYPE_INT64] = "INT64",
		[TYPE_FLOAT64] = "FLOAT64",   [TYPE_DECIMAL] = "BIGNUMERIC",
		[TYPE_STRING] = "STRING",     [TYPE_BYTES] = "BYTES",
		[TYPE_DATE] = "DATE",	      [TYPE_TIME] = "TIME",
		[TYPE_DATETIME] = "DATETIME", [TYPE_TIMESTAMP] = "TIMESTAMP",
		[TYPE_JSON] = "STRING",
	};
	int integer_digits = type.precision - type.scale;

	if (type.kind != TYPE_DECIMAL || type.precision == 0)
		return names[type.kind];
	if (integer_digits <= 29 && type.scale <= 9)
		return "NUMERIC";
	return integer_digits <= 38 && type.scale <= 38 ? "BIGNUMERIC" : "STRING";
}

json_t *bq_fields_from_stream(const struct schema *schema)
{
	json_t *fields = json_array();

	for (size_t i = 0; i < schema->count; i++) {
		const struct column *c = &schema->columns[i];
		json_t *field =
			json_pack("{ss ss}", "name", c->name, "type", bq_type_from_stream(c->type));

		if (c->type.precision && !bq_field_has_type(field, BQ_STRING)) {
			set_number(field, "precision", c->type.precision);
			set_number(field, "scale", c->type.scale);
		}
		if (c->inference)
			json_object_set_new(field, FIELD_INFERENCE,
					    json_string(inference_get_name(c->inference)));
		if (c->comment && *c->comment) {
			size_t length = strnlen(c->comment, DESCRIPTION_BYTES);

			length = utf8_get_valid_length(c->comment, length);
			json_object_set_new(field, "description", json_stringn(c->comment, length));
		}
		json_array_append_new(fields, field);
	}
	return fields;
}

json_t *bq_fields_strip_attributes(const json_t *fields)
{
	json_t *stripped = json_array(), *field;
	size_t i;

	json_array_foreach(fields, i, field) {
		const json_t *members = json_get_member(field, "fields");

		json_array_append_new(
			stripped,
			json_pack("{ss ss ss so* sO*}", "name", bq_field_get_name(field), "type",
				  json_get_text(field, "type"), "mode",
				  bq_field_is_repeated(field) ? "REPEATED" : "NULLABLE", "fields",
				  json_array_size(members) ? bq_fields_strip_attributes(members)
							   : NULL,
				  "rangeElementType", json_get_member(field, "rangeElementType")));
	}
	return stripped;
}

static int check_level(const json_t *fields, int depth, struct error *err)
{
	json_t *field;
	size_t i;

	if (json_array_size(fields) == 0 || json_array_size(fields) > SCHEMA_MAX_COLUMNS)
		return error_set(err, ERR_FAILED, "expected an array of 1 to %d fields",
				 SCHEMA_MAX_COLUMNS);
	if (depth > MAX_NESTING_DEPTH)
		return error_set(err, ERR_FAILED, "records nest over %d deep", MAX_NESTING_DEPTH);
	json_array_foreach(fields, i, field) {
		const char *name = bq_field_get_name(field);
		const json_t *members = json_get_member(field, "fields");
		bool is_record = bq_field_get_type(field) == BQ_STRUCT;

		if (!name || !*name)
			return error_set(err, ERR_FAILED, "field %zu has no name", i + 1);
		if (bq_field_get_type(field) == BQ_UNKNOWN_TYPE)
			return error_set(err, ERR_FAILED, "field '%s' has no BigQuery type", name);
		if ((is_record || json_array_size(members)) &&
		    check_level(members, depth + 1, err) < 0)
			return error_wrap(err, "in '%s'", name);
	}
	return 0;
}

int bq_fields_check(const json_t *fields, struct error *err)
{
	return check_level(fields, 1, err);
}
