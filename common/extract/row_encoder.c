#include "extract/row_encoder.h"

#include "base/encode.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/shell_hint.h"
#include "base/utf8.h"
#include "cli/log.h"
#include "format/text_conversion.h"
#include "stream/reader.h"
#include "stream/row.h"

#include <inttypes.h>

#define MAX_LOGGED_KEYS 100 /* and the rest with --verbose */

struct field_encoding {
	size_t from;
	struct type type;
	enum type_kind source_kind;
	enum mask_kind mask;
	bool is_changed; /* to another type, or by a mask */
	enum bad_value_policy policy;
};

struct row_encoder {
	const struct column_mapping *mapping;
	struct field_encoding *fields;
	size_t count;
	struct converter converter;
	struct masker *masker;
	struct buf formatted;
	uint64_t rows, zero_dates, nulled, clamped;
};

/* Whether the digits already are the type's canonical text. */
static ALWAYS_INLINE bool is_formatted_decimal(const char *text, size_t length, struct type type)
{
	size_t negative = *text == '-', fraction = (size_t)type.scale + (type.scale > 0);
	size_t integer_digits = length - negative - fraction;

	if (integer_digits - 1 >= (size_t)(type.precision - type.scale) || text[negative] > '9')
		return false;
	if (type.scale > 0 ? text[length - fraction] != '.' : memchr(text, '.', length) != NULL)
		return false;
	return text[negative] != '0' || (integer_digits == 1 && !negative);
}

/* Returns the end of the field, or NULL if the value needs more than a copy. */
static ALWAYS_INLINE char *put_value(char *to, const struct field_encoding *field,
				     const struct db_value *value)
{
	switch (value->kind) {
	case DB_NULL:
		return put_bytes(to, ROW_NULL, 2);
	case DB_BOOL:
		memcpy(to, &"false\0\0\0true\0\0\0"[8 * value->integer], 8);
		return to + 5 - value->integer;
	case DB_INTEGER:
		return put_int64(to, value->integer);
	case DB_FLOAT:
		return put_float(to, value->single);
	case DB_DOUBLE:
		return put_double(to, value->real);
	case DB_TIME:
		return put_time_field(to, field->source_kind, value->integer);
	case DB_DECIMAL:
		if (value->length == 0 ||
		    !is_formatted_decimal(value->text, value->length, field->type))
			return NULL;
		return put_bytes(to, value->text, value->length);
	case DB_FORMATTED:
		return put_bytes(to, value->text, value->length);
	case DB_TEXT:
		if (utf8_get_valid_length(value->text, value->length) < value->length)
			return NULL;
		return put_field_text(to, value->text, value->length);
	case DB_UTF8:
		return put_field_text(to, value->text, value->length);
	case DB_BYTES:
		return put_base64(to, value->text, value->length);
	default:
		return NULL;
	}
}

/* The value as text, without a row's escapes. It is valid until the next call. */
static struct field format_value(struct row_encoder *e, const struct field_encoding *field,
				 const struct db_value *value)
{
	char *buffer = buf_reserve(&e->formatted, NUMBER_BUFFER_SIZE);

	if (value->kind == DB_ZERO_DATE)
		return (struct field){"0000-00-00", strlen("0000-00-00")};
	if (value->kind >= DB_DECIMAL)
		return (struct field){value->text, value->length};
	return (struct field){buffer, (size_t)(put_value(buffer, field, value) - buffer)};
}

static void add_token(struct row_encoder *e, struct buf *out, const struct field_encoding *field,
		      const struct db_value *value)
{
	struct field text = format_value(e, field, value);

	/* 1.50 and 1.5 are one number, and must join. */
	if (value->kind == DB_DECIMAL &&
	    decimal_parse(&e->converter.number, text.text, text.length)) {
		buf_add_decimal(&e->formatted, &e->converter.number, 0);
		text = (struct field){e->formatted.data, e->formatted.length};
		e->formatted.length = 0;
	}
	masker_add_token(e->masker, out, text.text, text.length);
}

static void add_row_name(struct row_encoder *e, struct buf *out, const struct db_value *values)
{
	const struct schema *schema = e->mapping->schema;

	buf_printf(out, "%s, row ", e->mapping->source_name);
	if (schema->key_count == 0)
		buf_printf(out, "%" PRIu64, e->rows + 1);
	for (size_t i = 0; i < schema->key_count; i++) {
		const struct field_encoding *field = &e->fields[schema->key[i]];
		struct field text = format_value(e, field, &values[field->from]);

		buf_printf(out, "%s%s=", i ? ", " : "", schema->columns[schema->key[i]].name);
		if (values[field->from].kind == DB_NULL)
			buf_add_text(out, "NULL");
		else if (field->mask)
			add_token(e, out, field, &values[field->from]);
		else if (field->source_kind == TYPE_INT64)
			buf_add(out, text.text, text.length);
		else
			buf_add_excerpt(out, text.text, text.length);
	}
}

int row_encoder_reject_row(struct row_encoder *e, const struct db_value *values, const char *reason,
			   struct error *err)
{
	struct buf name = {0};

	add_row_name(e, &name, values);
	error_set(err, ERR_FAILED, "%s: %s", buf_get_text(&name), reason);
	buf_release(&name);
	return -1;
}

static const char *convert_out_of_range_time(struct buf *out, enum type_kind kind,
					     enum db_value_kind value_kind, bool clamp)
{
	if (kind < TYPE_DATE || kind > TYPE_TIMESTAMP)
		return "is a time out of range";
	if (!clamp)
		return kind == TYPE_TIME ? "is not a time of day"
					 : "is outside the years 1 to 9999";
	int64_t limit = value_kind == DB_TOO_EARLY ? EARLIEST_TIME : LATEST_TIME;
	buf_add_time_field(out, kind, kind == TYPE_TIME ? DAY - 1 : limit);
	return NULL;
}

/* Appends the value in the field's type and returns NULL, or returns why it cannot. */
static const char *convert_value(struct row_encoder *e, struct buf *out,
				 const struct field_encoding *field, const struct db_value *value,
				 bool clamp)
{
	struct field text = format_value(e, field, value);
	enum type_kind kind = field->type.kind;

	if (value->kind == DB_UNREADABLE && kind != TYPE_BYTES)
		return "has bytes that mean nothing in its character set";
	if ((value->kind == DB_TOO_EARLY || value->kind == DB_TOO_LATE) && kind != TYPE_STRING)
		return convert_out_of_range_time(out, kind, value->kind, clamp);
	if (value->kind == DB_INVALID_DATE && kind != TYPE_STRING)
		return "is not on the calendar";
	return convert_text(&e->converter, out, field->type, text.text, text.length, clamp);
}

static const char *suggest_charset(const char *declared)
{
	if (strcmp(declared, "sjis") == 0)
		return "cp932";
	return strcmp(declared, "ujis") == 0 ? "eucjpms" : "NAME";
}

static void add_hints(struct row_encoder *e, size_t index, const struct db_value *value,
		      struct error *err)
{
	const struct field_encoding *field = &e->fields[index];
	const char *name = e->mapping->columns->items[field->from].name;
	const char *charset = e->mapping->columns->items[field->from].charset;
	struct buf ignored = {0};

	if (value->kind == DB_UNREADABLE && charset)
		error_add_argument_hint(err, "read it in the set that it is really in: --charset",
					"%s=%s", name, suggest_charset(charset));
	bool is_text = field->type.kind == TYPE_STRING || value->kind == DB_UNREADABLE;
	error_add_argument_hint(err, "keep such values as they are: --type", "%s=%s", name,
				is_text ? "bytes" : "string");
	/* Two keys could become one. */
	if (schema_is_key(e->mapping->schema, index))
		return;
	error_add_argument_hint(err, "or make them NULL: --on-bad-value", "%s=null", name);
	if (!convert_value(e, &ignored, field, value, true))
		error_add_argument_hint(err, "or take the nearest value that fits: --on-bad-value",
					"%s=clamp", name);
	buf_release(&ignored);
}

static void describe_bad_value(struct row_encoder *e, struct buf *out,
			       const struct db_value *values, size_t index,
			       const char *error_message)
{
	const struct field_encoding *field = &e->fields[index];
	char type[TYPE_NAME_BUFFER_SIZE];

	add_row_name(e, out, values);
	buf_printf(out, ", column '%s' (%s): ", e->mapping->columns->items[field->from].name,
		   type_format_name(type, field->type));
	struct field text = format_value(e, field, &values[field->from]);
	buf_add_excerpt(out, text.text, text.length);
	buf_printf(out, " %s", error_message);
}

COLD static int handle_bad_value(struct row_encoder *e, struct buf *out,
				 const struct db_value *values, size_t index,
				 const char *error_message, struct error *err)
{
	const struct field_encoding *field = &e->fields[index];
	bool is_null = field->policy == BAD_VALUE_NULL;
	struct buf message = {0};

	describe_bad_value(e, &message, values, index, error_message);
	if (is_null) {
		buf_add_text(out, ROW_NULL);
	} else if (field->policy == BAD_VALUE_STOP ||
		   convert_value(e, out, field, &values[field->from], true)) {
		error_set(err, ERR_FAILED, "%s", buf_get_text(&message));
		buf_release(&message);
		add_hints(e, index, &values[field->from], err);
		return -1;
	}
	e->nulled += is_null;
	e->clamped += !is_null;
	buf_add_text(&message, is_null ? "; made NULL" : "; clamped");
	if (e->nulled + e->clamped <= MAX_LOGGED_KEYS)
		log_note("%s", buf_get_text(&message));
	else
		log_verbose("%s", buf_get_text(&message));
	buf_release(&message);
	return 0;
}

static int add_converted(struct row_encoder *e, struct buf *out, const struct db_value *values,
			 size_t index, struct error *err)
{
	const struct field_encoding *field = &e->fields[index];
	const struct db_value *value = &values[field->from];
	size_t start = out->length;

	bool is_zero_date =
		value->kind == DB_ZERO_DATE && (field->mask || field->type.kind != TYPE_STRING);
	if (value->kind == DB_NULL || is_zero_date || field->mask == MASK_NULL) {
		e->zero_dates += is_zero_date;
		buf_add_text(out, ROW_NULL);
		return 0;
	}
	if (field->mask) {
		add_token(e, out, field, value);
		return 0;
	}
	const char *error_message = convert_value(e, out, field, value, false);
	if (!error_message)
		return 0;
	out->length = start;
	return handle_bad_value(e, out, values, index, error_message, err);
}

COLD static int reject_size(struct row_encoder *e, const struct db_value *values, struct error *err)
{
	const struct field_encoding *widest = e->fields;

	for (size_t i = 0; i < e->count; i++)
		if (values[e->fields[i].from].length > values[widest->from].length)
			widest = &e->fields[i];
	char *reason = xasprintf(
		"the size exceeds BigQuery's limit of %zu MiB a row; column '%s' has %" PRIu32
		" bytes",
		ROW_MAX_BYTES / MIB, e->mapping->columns->items[widest->from].name,
		values[widest->from].length);
	row_encoder_reject_row(e, values, reason, err);
	free(reason);
	return error_add_hint(
		err,
		"leave out the row with --where, or leave out or shorten the column with --select");
}

int row_encoder_add_row(struct row_encoder *e, struct buf *out, const struct db_value *values,
			size_t length, struct error *err)
{
	size_t start = out->length, count = e->count;
	size_t capacity = FIELD_TEXT_MAX_SIZE(length) + count * NUMBER_BUFFER_SIZE;

	if (unlikely(length > ROW_MAX_BYTES))
		return reject_size(e, values, err);
	char *to = buf_reserve(out, capacity);
	for (size_t i = 0; i < count; i++) {
		const struct field_encoding *field = &e->fields[i];
		char *end = field->is_changed ? NULL : put_value(to, field, &values[field->from]);

		if (unlikely(!end)) {
			buf_advance_to(out, to);
			if (add_converted(e, out, values, i, err) < 0)
				return -1;
			end = buf_reserve(out, capacity);
		}
		*end = '\t';
		to = end + 1;
	}
	buf_advance_to(out, to);
	row_finish(out, start);
	if (unlikely(out->length - start > ROW_MAX_BYTES))
		return reject_size(e, values, err);
	e->rows++;
	return 0;
}

void row_encoder_add_counts(struct row_encoder *e, const struct row_encoder *other)
{
	e->zero_dates += other->zero_dates;
	e->nulled += other->nulled;
	e->clamped += other->clamped;
	e->converter.skipped_local_times += other->converter.skipped_local_times;
	e->converter.repeated_local_times += other->converter.repeated_local_times;
}

json_t *row_encoder_report_counters(const struct row_encoder *e)
{
	const struct {
		const char *name, *description;
		uint64_t count;
	} counters[] = {
		{"zero_dates", "zero dates made NULL", e->zero_dates},
		{"bad_values_nulled", "bad values made NULL", e->nulled},
		{"bad_values_clamped", "bad values clamped", e->clamped},
		{"skipped_local_times",
		 "local times that the zone skips, read with the earlier offset",
		 e->converter.skipped_local_times},
		{"repeated_local_times", "local times that the zone repeats, read as the first",
		 e->converter.repeated_local_times},
	};
	json_t *counts = NULL;

	for (size_t i = 0; i < ARRAY_LENGTH(counters); i++) {
		if (!counters[i].count)
			continue;
		counts = counts ? counts : json_object();
		json_object_set_new(counts, counters[i].name,
				    json_integer((json_int_t)counters[i].count));
		log_note("%s: %s: %" PRIu64, e->mapping->source_name, counters[i].description,
			 counters[i].count);
	}
	if (e->nulled + e->clamped > MAX_LOGGED_KEYS)
		log_note("only the first %d were named; --verbose names all", MAX_LOGGED_KEYS);
	return counts;
}

struct row_encoder *row_encoder_new(const struct column_mapping *mapping, struct masker *masker)
{
	struct row_encoder *e = xcalloc(1, sizeof(*e));

	e->mapping = mapping;
	e->masker = masker;
	e->count = mapping->schema->count;
	e->fields = xcalloc(e->count, sizeof(*e->fields));
	e->converter.has_zone = mapping->has_zone;
	for (size_t i = 0; i < e->count; i++) {
		struct type type = mapping->schema->columns[i].type;
		enum type_kind source_kind = column_mapping_get_source(mapping, i)->type.kind;

		e->fields[i] = (struct field_encoding){
			.from = mapping->items[i].from,
			.type = type,
			.source_kind = source_kind,
			.mask = mapping->items[i].mask,
			.is_changed = type.kind != source_kind || mapping->items[i].mask,
			.policy = schema_is_key(mapping->schema, i) ? BAD_VALUE_STOP
								    : mapping->items[i].policy,
		};
	}
	return e;
}

void row_encoder_free(struct row_encoder *e)
{
	converter_release(&e->converter);
	buf_release(&e->formatted);
	free(e->fields);
	free(e);
}
