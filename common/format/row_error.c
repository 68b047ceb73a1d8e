#include "format/row_error.h"

#include "base/memory.h"
#include "stream/row.h"

/* Appends "SOURCE, row id=7", and returns the row's line. */
static struct field describe_row(struct buf *text, const struct header *header,
				 const struct lines *rows, const char *inside)
{
	const struct schema *schema = &header->schema;
	const char *line = rows->text.data, *end = rawmemchr(line, '\n');
	uint64_t number = rows->first;

	for (; end < inside; number++)
		end = rawmemchr(line = end + 1, '\n');
	size_t length = (size_t)(end - line);
	buf_printf(text, "%s, ", header->source ? header->source : "the input");
	if (rows->first ||
	    (schema->key_count && row_split(line, length, NULL, 0) == schema->count)) {
		buf_add_row_name(text, schema, line, length, number);
	} else {
		buf_add_text(text, "row ");
		buf_add_excerpt(text, line, length);
	}
	return (struct field){line, length};
}

int reject_row(const struct header *header, const struct lines *rows, const char *inside,
	       const char *reason, struct error *err)
{
	struct buf text = {0};

	describe_row(&text, header, rows, inside);
	error_set(err, ERR_FAILED, "%s: %s", buf_get_text(&text), reason);
	buf_release(&text);
	return -1;
}

int reject_field(const struct header *header, const struct lines *rows, const char *inside,
		 const char *reason, struct error *err)
{
	const struct schema *schema = &header->schema;
	struct field *fields = xcalloc(schema->count, sizeof(*fields));
	struct buf text = {0};
	char type[TYPE_NAME_BUFFER_SIZE];
	struct field line = describe_row(&text, header, rows, inside);
	size_t count = row_split(line.text, line.length, fields, schema->count);
	size_t index = row_split(line.text, (size_t)(inside - line.text), NULL, 0) - 1;

	if (count != schema->count) {
		buf_printf(&text, ": %zu fields for %zu columns", count, schema->count);
	} else {
		buf_printf(&text, ", column '%s': ", schema->columns[index].name);
		buf_add_excerpt(&text, fields[index].text, fields[index].length);
		if (reason)
			buf_printf(&text, " %s", reason);
		else
			buf_printf(&text, " is not a valid %s",
				   type_format_name(type, schema->columns[index].type));
	}
	error_set(err, ERR_FAILED, "%s", buf_get_text(&text));
	buf_release(&text);
	free(fields);
	return reason ? -1
		      : error_add_hint(err, "see diffsync-streams(5) for the text format of rows");
}
