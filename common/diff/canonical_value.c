#include "diff/canonical_value.h"

#include "base/calendar.h"
#include "base/number.h"
#include "base/zone.h"
#include "diff/canonical_nested.h"
#include "format/json/json_text.h"

void canonical_column_release(struct canonical_column *column)
{
	nested_column_free(column->nested);
}

bool canonical_column_is_reversible(const struct canonical_column *column)
{
	return !column->nested && !column->is_absent && !column->reads_float &&
	       (column->from.kind != TYPE_FLOAT64 || column->to == TYPE_FLOAT64);
}

/* Whether the target stores the field as a JSON string, and does not parse it as JSON text. */
static bool is_json_string(const struct canonical_column *column, struct field text)
{
	return column->is_json_text ? !column->is_json_text(text.text, text.length)
				    : column->quotes_text;
}

static bool add_nested(const struct canonical_column *column, struct converter *c, struct buf *out,
		       struct field value)
{
	struct buf text = {0}, quoted = {0}, *json = &text;

	if (field_is_null(value)) {
		canonical_encode_nested(column->nested, c, out, (struct json_span){0});
		return true;
	}
	if (column->trims)
		value = trim_fraction_zeros(value);
	bool is_valid = buf_add_unescaped(&text, value.text, value.length);
	if (is_json_string(column, (struct field){buf_get_text(&text), text.length})) {
		buf_add_json_string(&quoted, text.data, text.length);
		json = &quoted;
	}
	canonical_encode_nested(column->nested, c, out,
				(struct json_span){buf_get_text(json), json->length});
	buf_release(&text);
	buf_release(&quoted);
	return is_valid;
}

bool canonical_encode_field(const struct canonical_column *column, struct converter *c,
			    struct buf *out, struct field value)
{
	if (unlikely(column->nested))
		return add_nested(column, c, out, value);
	return canonical_encode_scalar(column, c, out, value);
}

/* Consumes one canonical value, and sets `value` to its payload: no text for NULL. */
static bool parse_encoded_value(const struct canonical_column *column, struct field *text,
				struct field *value)
{
	bool is_null = text->length >= 2 && !memcmp(text->text, CANONICAL_NULL, 2);
	bool has_length_prefix = column->to == TYPE_STRING && !is_null;
	const char *stop = memchr(text->text, has_length_prefix ? ':' : ',', text->length);
	int64_t count = 0;

	if (!stop)
		return false;
	size_t used = (size_t)(stop + 1 - text->text);
	if (has_length_prefix &&
	    (!parse_int64(text->text, used - 1, &count) || (uint64_t)count > text->length - used))
		return false;
	*value = has_length_prefix ? (struct field){stop + 1, (size_t)count}
				   : (struct field){is_null ? NULL : text->text, used - 1};
	used += (size_t)count;
	*text = (struct field){text->text + used, text->length - used};
	return true;
}

static bool decode_time(const struct canonical_column *column, struct buf *out, struct field value)
{
	bool to_instant = column->from.kind == TYPE_TIMESTAMP;
	int64_t time, unit = column->to == TYPE_DATE ? DAY : 1;

	if (!parse_int64(value.text, value.length, &time) || time < EARLIEST_TIME / unit ||
	    time > LATEST_TIME / unit)
		return false;
	time *= unit;
	if (to_instant && column->to != TYPE_TIMESTAMP)
		zone_to_utc(time, &time);
	else if (!to_instant && column->to == TYPE_TIMESTAMP)
		time += zone_get_offset(time);
	if (time < EARLIEST_TIME || time > LATEST_TIME ||
	    (column->from.kind == TYPE_TIME && (time < 0 || time >= DAY)))
		return false;
	buf_add_time_field(out, column->from.kind, time);
	return true;
}

static bool decode_value(const struct canonical_column *column, struct converter *c,
			 struct buf *out, struct field value)
{
	enum type_kind kind = column->from.kind;
	char number[NUMBER_BUFFER_SIZE];

	if (column->nested)
		return false;
	if (type_kind_is_temporal(column->to) && column->parses)
		return decode_time(
			&(struct canonical_column){.from.kind = column->to, .to = column->to}, out,
			value);
	if (type_kind_is_temporal(column->to))
		return decode_time(column, out, value);
	if (kind == TYPE_STRING || kind == TYPE_JSON || kind == TYPE_BYTES) {
		buf_add_field_text(out, value.text, value.length);
		return true;
	}
	if (column->to == TYPE_FLOAT64) {
		double parsed;

		if (!parse_double(value.text, value.length, &parsed))
			return false;
		value = (struct field){number, (size_t)(put_double(number, parsed) - number)};
	} else if (column->to == TYPE_BOOL && kind == TYPE_INT64) {
		value = (struct field){*value.text == 't' ? "1" : "0", 1};
	}
	return !convert_text(c, out, column->from, value.text, value.length, false);
}

bool canonical_decode_field(const struct canonical_column *column, struct converter *c,
			    struct buf *out, struct field *text)
{
	struct field original = *text, value;
	size_t start = out->length;
	struct buf reencoded = {0};

	if (!parse_encoded_value(column, text, &value))
		return false;
	if (!value.text) {
		buf_add_text(out, ROW_NULL);
		return true;
	}
	/* A field that the merge would cast to another value would delete another row. */
	bool is_exact = decode_value(column, c, out, value) &&
			canonical_encode_field(
				column, c, &reencoded,
				(struct field){buf_get_text(out) + start, out->length - start}) &&
			reencoded.length == original.length - text->length &&
			!memcmp(reencoded.data, original.text, reencoded.length);
	if (!is_exact) {
		out->length = start;
		buf_add_field_text(out, value.text, value.length);
	}
	buf_release(&reencoded);
	return is_exact;
}
