#include "stream_header.h"

#include "base/digest.h"
#include "base/memory.h"
#include "base/shell_hint.h"
#include "protocol/column_name.h"
#include "protocol/redaction.h"

#define SOURCE_ID_LENGTH 16

/* The destination tells from this column which rows it has had, so it must hold the cursor as is.
 */
static int add_settled_column(struct column_mapping *m, const struct extract_source *source,
			      struct header *header, struct error *err)
{
	struct type type = source->columns.items[source->cursor_index].type;
	int index =
		source->cursor_column ? column_mapping_find(m, source->cursor_column->name) : -1;

	if (list_has(&source->options->columns.excluded, source->options->cursor) ||
	    (index >= 0 && m->items[index].mask))
		return error_set(err, ERR_USAGE,
				 "--settled sends the cursor, so it cannot be masked or excluded");
	if (source->adds_cursor || index < 0 || m->schema->columns[index].type.kind != type.kind) {
		index = (int)m->schema->count;
		m->items[index].from = source->cursor_index;
		schema_add(m->schema, CURSOR_COLUMN, type);
	}
	header->settled_column = xstrdup(m->schema->columns[index].name);
	return 0;
}

static int add_shard_column(struct column_mapping *m, const struct extract_source *source,
			    struct header *header, struct error *err)
{
	size_t index = m->schema->count;

	for (size_t i = 0; i < index; i++) {
		if (!column_names_are_equal(m->schema->columns[i].name, SOURCE_ID_COLUMN))
			continue;
		error_set(err, ERR_USAGE,
			  "--source-id adds the column " SOURCE_ID_COLUMN ", which %s already has",
			  source_get_name(source));
		return error_add_argument_hint(err, "give that column another name: --rename",
					       "%s=original_source_id",
					       column_mapping_get_source(m, i)->name);
	}
	m->items[index].from = source->shard_id_index;
	schema_add(m->schema, SOURCE_ID_COLUMN, (struct type){.kind = TYPE_STRING});
	if (m->schema->key_count)
		schema_add_key(m->schema, index);
	header->shard_id = xstrdup(source->options->shard_id);
	return 0;
}

static bool is_only_key(const struct column_mapping *m)
{
	return m->schema->key_count == m->schema->count && m->schema->count < m->table->count;
}

/* Keys alone are read to find deletes, beside a sync that sends the other columns. */
static json_t *find_omitted(const struct column_mapping *m, const struct extract_source *source)
{
	const char *select = source->options->select;

	if (!select || strcmp(select, "*") == 0 || (is_only_key(m) && !source->options->cursor))
		return NULL;
	json_t *hashes = json_array(), *sent_names = json_object();
	for (size_t i = 0; i < m->schema->count; i++) {
		char *folded = column_name_fold(column_mapping_get_source(m, i)->name);

		json_object_set_new_nocheck(sent_names, folded, json_true());
		free(folded);
	}
	for (size_t i = 0; i < source->table.count; i++) {
		const struct db_table_column *column = &source->table.columns[i];
		char *folded = column_name_fold(column->name);
		bool is_sent_as_cursor =
			source->options->settled && column == source->cursor_column;

		if (!json_object_get(sent_names, folded) && !is_sent_as_cursor)
			redaction_add_column(&hashes, column->name);
		free(folded);
	}
	json_decref(sent_names);
	return hashes;
}

static json_t *find_renamed(const struct column_mapping *m, const struct extract_source *source)
{
	json_t *names = NULL;

	for (size_t i = 0; i < m->schema->count; i++) {
		bool is_cursor = source->cursor_column && m->items[i].from == source->cursor_index;
		char *name = column_name_map(is_cursor ? source->cursor_column->name
						       : column_mapping_get_source(m, i)->name);

		if (!column_names_are_equal(name, m->schema->columns[i].name)) {
			names = names ? names : json_array();
			json_array_append_new(names, json_string(name));
		}
		free(name);
	}
	return names;
}

/* A list of names needs no part in it, since the header says what that omits. */
static char *compute_source_id(const struct extract_source *source)
{
	const struct extract_options *options = source->options;
	char digest[SHA256_HEX_BUFFER_SIZE];
	struct buf text = {0};

	if (source->query)
		return NULL;
	buf_printf(&text, "%s\n%s", source->table.identity,
		   source->selects_by_name ? "" : options->select);
	for (size_t i = 0; i < options->columns.renames.count; i++)
		buf_printf(&text, "\n%s", options->columns.renames.items[i]);
	if (options->shard_id)
		buf_add_text(&text, "\n" SOURCE_ID_COLUMN);
	compute_sha256_hex(digest, text.data, text.length);
	buf_release(&text);
	return xstrndup(digest, SOURCE_ID_LENGTH);
}

static enum scope find_scope(const struct column_mapping *m, const struct extract_source *source)
{
	const struct extract_options *options = source->options;

	if (options->cursor)
		return SCOPE_CHANGES;
	if (options->query || options->where || options->max_rows || options->db.allow_row_security)
		return SCOPE_FILTERED;
	return is_only_key(m) ? SCOPE_KEYS : SCOPE_FULL;
}

int stream_header_describe_columns(struct header *header, struct column_mapping *m,
				   const struct extract_source *source, struct error *err)
{
	if (source->options->settled && add_settled_column(m, source, header, err) < 0)
		return -1;
	header->scope = find_scope(m, source);
	header->redacted = column_mapping_list_redacted(m);
	header->source_id = compute_source_id(source);
	header->omitted = find_omitted(m, source);
	header->renamed = find_renamed(m, source);
	return source->options->shard_id ? add_shard_column(m, source, header, err) : 0;
}
