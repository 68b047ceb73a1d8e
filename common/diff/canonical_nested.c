#include "diff/canonical_nested.h"

#include "base/memory.h"
#include "diff/canonical_json.h"

#include <inttypes.h>

static void release_node(struct nested_column *column)
{
	for (size_t i = 0; i < column->member_count; i++)
		release_node(&column->members[i]);
	free(column->members);
	json_decref(column->member_indexes);
}

void nested_column_free(struct nested_column *column)
{
	if (column)
		release_node(column);
	free(column);
}

/* The functions from here to canonical_encode_nested() take text that has been scanned. */
struct nested_reader {
	struct json_scan scan;
	struct converter *converter;
	struct buf *out;
	struct buf text;
};

static void add_node(struct nested_reader *r, const struct nested_column *column, const char *at);

static struct json_span get_span(struct nested_reader *r, const char *at)
{
	return (struct json_span){at, (size_t)(json_skip_value(&r->scan, at, 0) - at)};
}

static void add_json_hash(struct buf *out, struct json_span text)
{
	buf_add_text(out, canonical_encode_json(out, text) ? "," : CANONICAL_UNMATCHED);
}

static void add_record(struct nested_reader *r, const struct nested_column *column, const char *at)
{
	const char **values = xcalloc(column->member_count + 1, sizeof(*values));
	struct json_span name = {0};
	bool more;

	for (at = json_enter(&r->scan, at, '}', &more); more;
	     at = json_advance(&r->scan, json_skip_value(&r->scan, at, 0), '}', &more)) {
		at = json_read_name(&r->scan, at, &name);
		r->text.length = 0;
		if (!buf_add_json_unescaped(&r->text, name))
			continue;
		const json_t *index = json_object_getn(column->member_indexes,
						       buf_get_text(&r->text), r->text.length);
		if (index && !values[json_integer_value(index)])
			values[json_integer_value(index)] = at;
	}
	buf_add_char(r->out, '{');
	/* JSON_QUERY gives SQL's NULL for a member that is null. */
	for (size_t i = 0; i < column->member_count; i++)
		add_node(r, &column->members[i], values[i] && *values[i] != 'n' ? values[i] : NULL);
	free(values);
}

static bool has_value(const struct nested_column *column, const char *at)
{
	if (!at)
		return false;
	if (column->shape == SHAPE_SCALAR)
		return !strchr("n[{", *at);
	return column->shape == SHAPE_JSON || *at == '{';
}

static void add_element(struct nested_reader *r, const struct nested_column *column, const char *at)
{
	if (!has_value(column, at)) {
		buf_add_text(r->out, CANONICAL_NULL);
		return;
	}
	if (column->shape == SHAPE_RECORD) {
		add_record(r, column, at);
		return;
	}
	struct json_span value = get_span(r, at);
	r->text.length = 0;
	if (column->shape == SHAPE_JSON || *at != '"') {
		buf_add(&r->text, value.text, value.length);
	} else if (!buf_add_json_unescaped(&r->text, value)) {
		buf_add_text(r->out, CANONICAL_UNMATCHED);
		return;
	}
	const char *text = buf_get_text(&r->text);
	if (column->shape == SHAPE_JSON)
		add_json_hash(r->out, (struct json_span){text, r->text.length});
	else
		canonical_encode_text(&column->scalar, r->converter, r->out,
				      (struct field){text, r->text.length});
}

/* BigQuery stores a NULL array as an empty one. */
static void add_node(struct nested_reader *r, const struct nested_column *column, const char *at)
{
	bool more = false;

	if (!column->is_repeated) {
		add_element(r, column, at);
		return;
	}
	buf_add_char(r->out, '[');
	if (at && *at == '[')
		at = json_enter(&r->scan, at, ']', &more);
	for (; more; at = json_advance(&r->scan, json_skip_value(&r->scan, at, 0), ']', &more))
		add_element(r, column, at);
	buf_add_char(r->out, ']');
}

static void add_tree(struct nested_reader *r, const struct nested_column *column, const char *text)
{
	const char *at = text ? json_skip_whitespace(&r->scan, text) : NULL;

	if (!at || (*at != '[' && *at != '{'))
		add_node(r, column, NULL);
	else if (json_skip_value(&r->scan, at, 0))
		add_node(r, column, at);
	else
		buf_add_text(r->out, CANONICAL_UNMATCHED);
}

void canonical_encode_nested(const struct nested_column *column, struct converter *c,
			     struct buf *out, struct json_span json)
{
	struct nested_reader r = {.converter = c, .out = out};
	size_t start = out->length;

	if (nested_column_is_single_json(column)) {
		if (json.text)
			add_json_hash(out, json);
		else
			buf_add_text(out, CANONICAL_NULL);
		return;
	}
	r.scan.end = json.text ? json.text + json.length : NULL;
	add_tree(&r, column, json.text);
	uint64_t hash = canonical_hash_text(out->data + start, out->length - start);
	out->length = start;
	buf_printf(out, "%016" PRIx64 ",", hash);
	buf_release(&r.text);
}
