#include "table_list.h"

#include "base/io.h"
#include "base/json.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "protocol/column_name.h"
#include "stream/row.h"

/* The shell's `read` takes two tabs in a row for one, so no field is ever empty. */
#define EMPTY_FIELD "-"

static const char *const field_names[FIELD_COUNT] = {"table",	"target", "key",      "cursor",
						     "indexed", "rows",	  "strategy", "options"};

struct table_entry *table_list_add(struct table_list *tables)
{
	if ((tables->count & (tables->count - 1)) == 0)
		tables->entries =
			xreallocarray(tables->entries, tables->count * 2, sizeof(*tables->entries));
	tables->entries[tables->count] = (struct table_entry){0};
	return &tables->entries[tables->count++];
}

void table_list_add_heading(struct buf *out)
{
	for (size_t i = 0; i < FIELD_COUNT; i++)
		buf_printf(out, "%s%s%c", i ? "" : "# ", field_names[i],
			   i + 1 < FIELD_COUNT ? '\t' : '\n');
}

/* A spreadsheet puts a cell that has a quote or a comma in quotes, and doubles those inside. */
static bool is_quoted_cell(const char *text, size_t length)
{
	if (length < 2 || text[0] != '"' || text[length - 1] != '"')
		return false;
	for (size_t i = 1; i < length - 1; i++)
		if (text[i] == '"' && (++i == length - 1 || text[i] != '"'))
			return false;
	return true;
}

void table_entry_add_tsv(struct buf *out, const struct table_entry *entry)
{
	for (size_t i = 0; i < FIELD_COUNT; i++) {
		const char *text = entry->fields[i] ? entry->fields[i] : EMPTY_FIELD;
		size_t length = strlen(text);

		if (i == FIELD_OPTIONS)
			buf_add(out, text, length);
		else
			buf_add_field_text(out, text, length);
		/* A trailing space keeps our own quotes from looking like a spreadsheet's. */
		if (is_quoted_cell(text, length))
			buf_add_char(out, ' ');
		buf_add_char(out, i + 1 < FIELD_COUNT ? '\t' : '\n');
	}
}

void table_entry_add_json(struct buf *out, const struct table_entry *entry)
{
	json_t *object = json_object(), *key = json_array();
	struct list names = {0};

	for (size_t i = 0; i < FIELD_COUNT; i++)
		json_object_set_new(object, field_names[i],
				    entry->fields[i] ? json_make_lossy_string(entry->fields[i])
						     : json_null());
	if (entry->fields[FIELD_KEY])
		list_append_names(&names, entry->fields[FIELD_KEY]);
	for (size_t i = 0; i < names.count; i++)
		json_array_append_new(key, json_make_lossy_string(names.items[i]));
	json_object_set_new(object, "key", key);
	json_object_set_new(object, "indexed",
			    json_boolean(json_has_text(object, "indexed", "yes")));
	json_object_set_new(object, "rows", json_integer(json_get_int(object, "rows", 0)));
	buf_add_json(out, object);
	buf_add_char(out, '\n');
	list_release(&names);
	json_decref(object);
}

/* The cells of a line, without a spreadsheet's quotes, surrounding spaces and trailing empty cells.
 */
static void split_line(struct list *cells, const char *line, size_t length, char delimiter)
{
	const char *end = line + length;
	struct buf text = {0};

	for (const char *start = line, *at; start <= end; start = at + 1) {
		/* A tab within a cell is always escaped, so quotes never hide one. */
		bool may_be_quoted = delimiter != '\t' && start < end && *start == '"',
		     is_in_quotes = false;

		for (at = start; at < end && (is_in_quotes || *at != delimiter); at++)
			is_in_quotes ^= may_be_quoted && *at == '"';
		bool is_quoted = is_quoted_cell(start, (size_t)(at - start));
		text.length = 0;
		for (const char *c = start + is_quoted; c < at - is_quoted;
		     c += 1 + (is_quoted && *c == '"'))
			if (text.length || *c != ' ')
				buf_add_char(&text, *c);
		while (text.length && text.data[text.length - 1] == ' ')
			text.length--;
		list_append(cells, buf_get_text(&text));
	}
	while (cells->count && !*cells->items[cells->count - 1])
		free(cells->items[--cells->count]);
	buf_release(&text);
}

static char *parse_field(const char *cell, enum table_entry_field which)
{
	struct buf text = {0};

	if (!*cell || strcmp(cell, EMPTY_FIELD) == 0)
		return NULL;
	for (const char *at = cell; *at;) {
		const char *after = at + 1;
		int c = *at == '\\' && which != FIELD_OPTIONS ? row_read_escape(&after) : -1;

		buf_add_char(&text, (char)(c > 0 ? c : *at));
		at = c > 0 ? after : at + 1;
	}
	return buf_detach(&text);
}

static bool field_equals(const char *field, const char *word)
{
	return field && strcasecmp(field, word) == 0;
}

static int check_entry(struct table_entry *entry, struct error *err)
{
	static const char *const strategies[] = {"cursor", "xmin", "diff", "replace"};
	char **fields = entry->fields;
	size_t i = 0;

	while (i < ARRAY_LENGTH(strategies) && !field_equals(fields[FIELD_STRATEGY], strategies[i]))
		i++;
	if (i == ARRAY_LENGTH(strategies))
		return error_set(err, ERR_USAGE,
				 "the strategy must be cursor, xmin, diff or replace");
	memcpy(fields[FIELD_STRATEGY], strategies[i], strlen(strategies[i]));
	if (!fields[FIELD_TABLE] || !fields[FIELD_TARGET])
		return error_set(err, ERR_USAGE, "the fields 'table' and 'target' are required");
	if (!fields[FIELD_KEY] && !field_equals(strategies[i], "replace"))
		return error_set(err, ERR_USAGE, "the strategy '%s' needs a key", strategies[i]);
	if (!fields[FIELD_CURSOR] && field_equals(strategies[i], "cursor"))
		return error_set(err, ERR_USAGE, "the strategy 'cursor' needs a cursor");
	char *allowed = table_name_map(fields[FIELD_TARGET]);
	int rc = strcmp(allowed, fields[FIELD_TARGET]) == 0
			 ? 0
			 : error_set(err, ERR_USAGE,
				     "a target cannot be named '%s'; '%s' is a valid name",
				     fields[FIELD_TARGET], allowed);
	free(allowed);
	return rc;
}

/* The order of the cells in a line. Starts as {0}, which is the order of enum table_entry_field. */
struct list_layout {
	char delimiter; /* of the heading that gave another order */
	enum table_entry_field fields[FIELD_COUNT];
	size_t count;
};

/* FIELD_COUNT if `cell` names no field. */
static enum table_entry_field find_field(const char *cell)
{
	size_t i = 0;

	while (i < FIELD_COUNT && !field_equals(cell + strspn(cell, "# "), field_names[i]))
		i++;
	return (enum table_entry_field)i;
}

static bool has_field_name(const struct list *cells, enum table_entry_field field)
{
	for (size_t i = 0; i < cells->count; i++)
		if (find_field(cells->items[i]) == field)
			return true;
	return false;
}

static bool is_heading(const struct list *cells)
{
	if (cells->count > 1 && strcmp(cells->items[0], "table") == 0 &&
	    strcmp(cells->items[1], "target") == 0)
		return true;
	return has_field_name(cells, FIELD_TABLE) && has_field_name(cells, FIELD_TARGET) &&
	       has_field_name(cells, FIELD_STRATEGY);
}

static int parse_heading(struct list_layout *layout, const struct list *cells, char delimiter,
			 struct error *err)
{
	bool is_reordered = false, is_named[FIELD_COUNT] = {0};

	for (size_t i = 0; i < cells->count; i++)
		is_reordered |= find_field(cells->items[i]) != FIELD_COUNT &&
				find_field(cells->items[i]) != i;
	*layout = (struct list_layout){.delimiter = is_reordered ? delimiter : '\0'};
	for (size_t i = 0; is_reordered && i < cells->count; i++) {
		enum table_entry_field field = find_field(cells->items[i]);

		/* Ignoring a misspelt `options` would drop its masks. */
		if (field == FIELD_COUNT || is_named[field]) {
			error_set(err, ERR_USAGE, "the heading has the %s field '%s'",
				  field == FIELD_COUNT ? "unknown" : "repeated", cells->items[i]);
			return error_add_hint(
				err,
				"the fields are table, target, key, cursor, indexed, rows, strategy and options");
		}
		is_named[field] = true;
		layout->fields[layout->count++] = field;
	}
	return 0;
}

static int parse_cells(struct table_list *tables, const struct list_layout *layout,
		       const struct list *cells, char delimiter, struct error *err)
{
	bool is_reordered = layout->delimiter == delimiter;
	size_t max_count = is_reordered ? layout->count : FIELD_COUNT;

	if (cells->count > max_count || (!is_reordered && cells->count < FIELD_OPTIONS)) {
		error_set(err, ERR_USAGE, "the line has %zu fields, not %zu", cells->count,
			  max_count);
		return error_add_hint(err,
				      "put one tab between the fields, or save the list as CSV");
	}
	struct table_entry *entry = table_list_add(tables);
	for (size_t i = 0; i < cells->count; i++) {
		enum table_entry_field field =
			is_reordered ? layout->fields[i] : (enum table_entry_field)i;

		entry->fields[field] = parse_field(cells->items[i], field);
	}
	return check_entry(entry, err);
}

/* A tab, unless the line has none and splits into the cells of a table, a heading or a blank row.
 * Spreadsheets use semicolons where the comma is the decimal separator. */
static char detect_delimiter(const struct list_layout *layout, const char *line, size_t length)
{
	if (memchr(line, '\t', length))
		return '\t';
	for (const char *delimiter = ",;"; *delimiter; delimiter++) {
		struct list cells = {0};

		split_line(&cells, line, length, *delimiter);
		bool is_match = cells.count == 0 || is_heading(&cells) ||
				(layout->delimiter ? layout->delimiter == *delimiter
						   : cells.count >= FIELD_OPTIONS);
		list_release(&cells);
		if (is_match)
			return *delimiter;
	}
	return '\t';
}

static int parse_line(struct table_list *tables, struct list_layout *layout, const char *line,
		      size_t length, struct error *err)
{
	char delimiter = detect_delimiter(layout, line, length);
	bool is_comment = line[strspn(line, " \"")] == '#';
	struct list cells = {0};
	int rc = 0;

	split_line(&cells, line, length, delimiter);
	if (is_heading(&cells))
		rc = parse_heading(layout, &cells, delimiter, err);
	else if (cells.count && !is_comment)
		rc = parse_cells(tables, layout, &cells, delimiter, err);
	list_release(&cells);
	return rc;
}

int table_list_parse(struct table_list *tables, const char *text, size_t length, struct error *err)
{
	const char *end = text + length;
	struct list_layout layout = {0};
	size_t number = 1;

	if (memchr(text, '\0', length) || utf8_get_valid_length(text, length) < length) {
		error_set(err, ERR_USAGE, "the list of tables is not UTF-8 text");
		return error_add_hint(err, "save it as UTF-8, with tabs between the fields");
	}
	for (text += get_bom_length(text, length); text < end; number++) {
		size_t line = strcspn(text, "\r\n");

		if (parse_line(tables, &layout, text, line, err) < 0)
			return error_wrap(err, "line %zu of the list of tables", number);
		text += line + (strncmp(text + line, "\r\n", 2) == 0 ? 2 : 1);
	}
	return 0;
}

int table_list_check_targets(const struct table_list *tables, struct error *err)
{
	json_t *owners = json_object();
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < tables->count; i++) {
		char *const *fields = tables->entries[i].fields;
		const char *owner =
			json_string_value(json_object_get(owners, fields[FIELD_TARGET]));

		if (owner) {
			error_set(err, ERR_USAGE, "'%s' and '%s' would both be written to '%s'",
				  owner, fields[FIELD_TABLE], fields[FIELD_TARGET]);
			rc = error_add_hint(
				err,
				"leave one out with --exclude, and give it its own line and target in a saved list");
		}
		json_object_set_new(owners, fields[FIELD_TARGET],
				    json_make_lossy_string(fields[FIELD_TABLE]));
	}
	json_decref(owners);
	return rc;
}

void table_list_release(struct table_list *tables)
{
	for (size_t i = 0; i < tables->count; i++)
		for (size_t k = 0; k < FIELD_COUNT; k++)
			free(tables->entries[i].fields[k]);
	free(tables->entries);
}
