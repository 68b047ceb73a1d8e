#include "bigquery/schema_file.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "bigquery/cast.h"
#include "protocol/marker.h"

#include <unistd.h>

static struct type get_stream_type(const json_t *field, const char *comment)
{
	const char *name = bq_field_get_type_name(field);
	struct digits digits;
	struct type type;

	if (bq_field_is_repeated(field) || bq_field_has_type(field, BQ_STRUCT) ||
	    (bq_field_has_type(field, BQ_STRING) && comment &&
	     text_starts_with(comment, COMMENT_JSON)))
		return (struct type){.kind = TYPE_JSON};
	if (type_parse(name, &type))
		return type;
	if (!bq_field_get_digits(field, &digits))
		return (struct type){.kind = TYPE_STRING};
	if (digits.integer_digits < 0 || digits.integer_digits + digits.fraction_digits >=
						 (int64_t)2 * DECIMAL_UNCONSTRAINED_DIGITS)
		return (struct type){.kind = TYPE_DECIMAL};
	return (struct type){TYPE_DECIMAL, (int)(digits.integer_digits + digits.fraction_digits),
			     (int)digits.fraction_digits};
}

json_t *bq_fields_read_file(const char *path, struct error *err)
{
	struct buf text = {0};

	if (io_read_file(path, &text, MARKER_MAX_BYTES, err) < 0) {
		buf_release(&text);
		return NULL;
	}
	json_t *document = json_parse(buf_get_text(&text), text.length, err);
	/* `bq show --schema` prints an array; `bq show --format=json` has it inside. */
	json_t *fields = json_get_member(document, "schema.fields");

	if (!fields)
		fields = json_is_array(document) ? document : json_get_member(document, "fields");
	fields = document && bq_fields_check(fields, err) == 0 ? json_incref(fields) : NULL;
	if (!fields) {
		error_wrap(err, "'%s' is not a schema", path);
		error_add_hint(err,
			       "'from-ndjson --print-schema' and 'bq show --schema' write one");
	}
	json_decref(document);
	buf_release(&text);
	return fields;
}

int schema_read_file(struct schema *schema, const char *path, struct error *err)
{
	json_t *fields = bq_fields_read_file(path, err), *field;
	size_t i;

	if (!fields)
		return -1;
	json_array_foreach(fields, i, field) {
		const char *comment = json_get_text(field, "description");

		if (!bq_field_is_reserved(field))
			schema_add(schema, bq_field_get_name(field),
				   get_stream_type(field, comment))
				->comment = xstrdup_or_null(comment);
	}
	json_decref(fields);
	return 0;
}

int schema_print(const struct schema *schema, struct error *err)
{
	json_t *fields = bq_fields_from_stream(schema), *field;
	struct buf text = {0};
	size_t i;

	buf_add_char(&text, '[');
	json_array_foreach(fields, i, field) {
		if (bq_field_is_reserved(field))
			continue;
		json_object_del(field, FIELD_INFERENCE);
		buf_add_text(&text, text.length > 1 ? ",\n  " : "\n  ");
		buf_add_json(&text, field);
	}
	buf_add_text(&text, "\n]\n");
	int rc = io_write(STDOUT_FILENO, text.data, text.length, "the output", err);
	buf_release(&text);
	json_decref(fields);
	return rc;
}
