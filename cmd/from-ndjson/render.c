#include "render.h"

#include "base/memory.h"
#include "stream/row.h"

#include <inttypes.h>

#define MAX_PENDING (2 * MIB)

static ALWAYS_INLINE char *put_text(char *to, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i += VECTOR_SIZE)
		vector_store(to + i, vector_load(text + i));
	return to + length;
}

static ALWAYS_INLINE char *put_simple_decimal(char *to, struct type type,
					      const struct token_value *c)
{
	int fraction_digits = c->token.fraction_digits;
	int integer_digits =
		(int)c->token.length - fraction_digits - (fraction_digits > 0) - (*c->text == '-');

	if (type.precision == 0)
		return fraction_digits && c->text[c->token.length - 1] == '0'
			       ? NULL
			       : put_text(to, c->text, c->token.length);
	if (fraction_digits > type.scale || integer_digits > type.precision - type.scale ||
	    type.scale > VECTOR_SIZE)
		return NULL;
	to = put_text(to, c->text, c->token.length);
	*to = '.';
	to += fraction_digits == 0 && type.scale > 0;
	memset(to, '0', VECTOR_SIZE);
	return to + type.scale - fraction_digits;
}

/* Writes a value whose JSON text needs no conversion. Returns NULL for any other. */
static ALWAYS_INLINE char *put_simple_value(char *to, struct type type, const struct token_value *c)
{
	enum token_kind kind = c->token.kind;

	if (kind == TOKEN_NULL)
		return mempcpy(to, ROW_NULL, 2);
	if (kind == TOKEN_STRING && type.kind == TYPE_STRING)
		return put_text(to, c->text + 1, c->token.length - 2);
	if ((kind == TOKEN_INTEGER && type.kind == TYPE_INT64) ||
	    (kind == TOKEN_BOOL && type.kind == TYPE_BOOL))
		return put_text(to, c->text, c->token.length);
	if ((kind == TOKEN_INTEGER || kind == TOKEN_FRACTION) && type.kind == TYPE_DECIMAL)
		return put_simple_decimal(to, type, c);
	return NULL;
}

static const char *add_verbatim(struct buf *rows, const char *text, size_t length)
{
	buf_add_field_text(rows, text, length);
	return NULL;
}

/* Formats a number as a numeric column's cast to STRING does, so that its text is the same beside
 * strings as beside numbers. One that is too wide for a decimal gets an exponent. */
static const char *add_canonical_number(struct converter *c, struct buf *rows,
					struct json_span text)
{
	struct decimal *d = &c->number;

	if (!decimal_parse(d, text.text, text.length))
		return add_verbatim(rows, text.text, text.length);
	if (decimal_count_integer_digits(d) <= DECIMAL_UNCONSTRAINED_DIGITS &&
	    decimal_count_fraction_digits(d) <= DECIMAL_UNCONSTRAINED_DIGITS) {
		buf_add_decimal(rows, d, 0);
		return NULL;
	}
	int64_t exponent = d->point - 1;
	d->point = 1;
	buf_add_decimal(rows, d, 0);
	buf_printf(rows, "e%+" PRId64, exponent);
	return NULL;
}

/* Returns why the column cannot hold the value, or NULL. */
static const char *add_converted_value(struct row_renderer *r, size_t index, struct buf *rows)
{
	struct type type = r->plan->schema.columns[index].type;
	const struct token_value *c = &r->cells[index];
	struct json_span value = {c->text, c->token.length};
	bool is_string = *c->text == '"';

	if (type.kind == TYPE_JSON && !(is_string && r->plan->columns[index].quotes_json))
		return add_verbatim(rows, value.text, value.length);
	if (type.kind == TYPE_STRING && !is_string && *c->text <= '9' &&
	    (!r->plan->columns[index].is_typed || r->plan->columns[index].normalizes_numbers))
		return add_canonical_number(&r->converter, rows, value);
	if (c->token.kind == TOKEN_STRING) {
		value = (struct json_span){value.text + 1, value.length - 2};
	} else if (is_string) {
		r->text.length = 0;
		if (!buf_add_json_unescaped(&r->text, value))
			return "has half of a surrogate pair, which only a json column can hold";
		value = (struct json_span){r->text.data, r->text.length};
	}
	if (type.kind == TYPE_BYTES && !(is_string && is_base64(value.text, value.length)))
		return "is not base64";
	if (type.kind == TYPE_BYTES || type.kind == TYPE_STRING)
		return add_verbatim(rows, value.text, value.length);
	return convert_text(&r->converter, rows, type, value.text, value.length, false);
}

static void add_cell_excerpt(struct buf *b, const struct token_value *c)
{
	size_t quote = c->token.kind == TOKEN_STRING || c->token.kind == TOKEN_ESCAPED;

	if (c->token.kind == TOKEN_NULL)
		buf_add_text(b, "NULL");
	else if (c->token.kind == TOKEN_INTEGER)
		buf_add(b, c->text, c->token.length);
	else
		buf_add_excerpt(b, c->text + quote, c->token.length - 2 * quote);
}

COLD static int reject_value(const struct row_renderer *r, size_t index, const char *error_message,
			     struct error *err)
{
	const struct schema *schema = &r->plan->schema;
	const struct column *column = &schema->columns[index];
	char type[TYPE_NAME_BUFFER_SIZE];
	struct buf text = {0};

	buf_printf(&text, "record %" PRIu64, r->number);
	for (size_t i = 0; i < schema->key_count; i++) {
		buf_printf(&text, ", %s=", schema->columns[schema->key[i]].name);
		add_cell_excerpt(&text, &r->cells[schema->key[i]]);
	}
	buf_printf(&text, ", column '%s' (%s): ", column->name,
		   type_format_name(type, column->type));
	add_cell_excerpt(&text, &r->cells[index]);
	error_set(err, ERR_FAILED, "%s %s", buf_get_text(&text), error_message);
	buf_release(&text);
	return error_add_hint(err, "give the column a type that holds it, as in --type '%s=%s'",
			      column->name, column->type.kind == TYPE_STRING ? "json" : "string");
}

/* Fills the cells from one record. Returns the buffer size that put_simple_value() needs for them
 * all. */
static ALWAYS_INLINE size_t read_cells(struct row_renderer *r, size_t count)
{
	const char *start = r->at, *at = start;
	struct token token;

	for (size_t i = 0; i < count; i++)
		r->cells[i].token.kind = TOKEN_NULL;
	for (;; at += token.length) {
		memcpy(&token, at, sizeof(token));
		at += sizeof(token);
		if (token.kind == TOKEN_END)
			break;
		r->cells[r->indexes[token.member]] = (struct token_value){token, at};
	}
	r->at = at;
	return (size_t)(at - start) + count * (VECTOR_SIZE + 2);
}

int render_rows(struct row_renderer *r, struct buf *rows, struct error *err)
{
	const struct column *columns = r->plan->schema.columns;
	size_t count = r->plan->schema.count;

	if (!r->cells)
		r->cells = xcalloc(count, sizeof(*r->cells));
	for (; r->at < r->end && rows->length < MAX_PENDING; r->number++) {
		size_t start = rows->length, capacity = read_cells(r, count);
		char *to = buf_reserve(rows, capacity);

		for (size_t i = 0; i < count; i++) {
			char *end = put_simple_value(to, columns[i].type, &r->cells[i]);

			if (!end) {
				buf_advance_to(rows, to);
				const char *error_message = add_converted_value(r, i, rows);
				if (error_message)
					return reject_value(r, i, error_message, err);
				end = buf_reserve(rows, capacity);
			}
			*end = '\t';
			to = end + 1;
		}
		buf_advance_to(rows, to);
		row_finish(rows, start);
	}
	return 0;
}

void renderer_release(struct row_renderer *r)
{
	converter_release(&r->converter);
	buf_release(&r->text);
	free(r->cells);
}
