#include "source.h"

#include "base/io.h"
#include "base/memory.h"
#include "db/dialect.h"
#include "db/scan.h"

#include <ctype.h>
#include <regex.h>

#define SHARD_ID_ALIAS "_diffsync_source_id"

const char *source_get_name(const struct extract_source *s)
{
	return s->options->table ? s->table.name : "the query";
}

/* Whether only line comments follow. One with a quote in it could be the end of a literal. */
static bool is_only_comments(const char *text)
{
	while (*(text += strspn(text, " \t\r\n;"))) {
		size_t length = strcspn(text, "\n'\"`$");

		if (strncmp(text, "--", 2) != 0)
			return false;
		text += length;
	}
	return true;
}

/* People paste a query with its semicolon, or from a file with a byte order mark. */
static char *trim_query(const char *query)
{
	query += get_bom_length(query, strlen(query));
	const char *end = strchrnul(query, ';');
	while (*end && !is_only_comments(end))
		end = strchrnul(end + 1, ';');
	while (end > query && isspace((unsigned char)end[-1]))
		end--;
	return xstrndup(query, (size_t)(end - query));
}

static int open_query(struct extract_source *s, struct db *db, struct error *err)
{
	s->query = trim_query(s->options->query);
	/* The newline ends a comment on the last line. */
	s->from = xasprintf("(%s\n) AS q", s->query);
	if (db->driver->scan->describe(db, s->query, &s->columns, err) < 0)
		return -1;
	s->table.count = s->columns.count;
	s->table.columns = xcalloc(s->table.count, sizeof(*s->table.columns));
	for (size_t i = 0; i < s->table.count; i++)
		s->table.columns[i] = (struct db_table_column){
			.name = xstrdup(s->columns.items[i].name), .is_nullable = true};
	db_table_index_columns(&s->table);
	return 0;
}

static void select_column(struct extract_source *s, struct db *db,
			  const struct db_table_column *column)
{
	if (list_has(&s->options->columns.excluded, column->name))
		return;
	buf_add_text(&s->select, s->selected ? ", " : "");
	db_add_name(db, &s->select, column->name);
	if (column == s->cursor_column) {
		s->cursor_index = s->selected;
		s->adds_cursor = false;
	}
	s->selected++;
}

/* A list of the table's columns is quoted here, so that any name works. Anything else is SQL. */
static void build_select(struct extract_source *s, struct db *db)
{
	const char *typed = s->options->select;
	struct list names = {0};

	if (typed && strcmp(typed, "*") != 0)
		list_append_names(&names, typed);
	s->selects_by_name = true;
	for (size_t i = 0; i < names.count; i++)
		s->selects_by_name &= db_table_find_column(&s->table, names.items[i]) != NULL;
	s->adds_cursor = s->cursor_sql != NULL;
	if (!s->selects_by_name)
		buf_printf(&s->select, "%s\n", typed);
	for (size_t i = 0; s->selects_by_name && i < names.count; i++)
		select_column(s, db, db_table_find_column(&s->table, names.items[i]));
	for (size_t i = 0; names.count == 0 && i < s->table.count; i++)
		select_column(s, db, &s->table.columns[i]);
	if (s->options->shard_id)
		buf_printf(&s->select, ", '%s' AS " SHARD_ID_ALIAS, s->options->shard_id);
	if (s->adds_cursor)
		buf_printf(&s->select, ", %s AS " CURSOR_COLUMN, s->cursor_sql);
	list_release(&names);
}

/* The quoted first column of a cursor that db_format_coalesce() wrote, if it leads an index. */
static char *find_indexed_argument(const struct db_table *table, struct db *db, const char *cursor)
{
	const struct db_table_column *end = table->columns + table->count;

	for (const struct db_table_column *first = table->columns; first < end; first++) {
		if (!first->is_time || !first->leads_index)
			continue;
		for (const struct db_table_column *second = table->columns; second < end;
		     second++) {
			char *sql = db_format_coalesce(db, first->name, second->name);
			bool is_match = second->is_time && strcmp(sql, cursor) == 0;

			free(sql);
			if (is_match)
				return db_qualify_name(db, NULL, first->name);
		}
	}
	return NULL;
}

static int find_cursor(struct extract_source *s, struct db *db, struct error *err)
{
	const char *typed = s->options->cursor;

	s->cursor_column = db_table_find_column(&s->table, typed);
	s->cursor_is_xmin = !s->cursor_column && strcmp(typed, "xmin") == 0;
	if (!s->cursor_is_xmin) {
		s->cursor_sql = s->cursor_column ? db_qualify_name(db, NULL, typed)
						 : xasprintf("(%s)", typed);
		if (!s->cursor_column)
			s->indexed_cursor_sql = find_indexed_argument(&s->table, db, typed);
		return 0;
	}
	if (!s->table.has_xmin)
		return error_set(err, ERR_USAGE,
				 "--cursor xmin needs a PostgreSQL table, not a view or a query");
	if (s->options->settled)
		return error_set(err, ERR_USAGE,
				 "--settled needs a time or integer cursor, not xmin");
	return 0;
}

bool source_is_sample(const struct extract_source *s)
{
	return s->options->max_rows && !s->options->state;
}

/* Whether `list` may have DISTINCT or a window function's OVER clause. */
static bool has_multirow_keyword(const char *list)
{
	static const char pattern[] = "\\b(distinct|distinctrow|over)\\b";
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
		return true;
	bool is_found = regexec(&regex, list, 0, NULL, 0) == 0;
	regfree(&regex);
	return is_found;
}

int source_combines_rows(const struct extract_source *s, struct db *db, struct error *err)
{
	struct db_result result;

	if (s->selects_by_name)
		return 0;
	if (has_multirow_keyword(s->options->select))
		return 1;
	/* Only an aggregate makes a row from no input. */
	if (db_query(db, &result, err, "SELECT %s\n FROM %s WHERE 1 = 0", s->options->select,
		     s->from) < 0)
		return -1;
	bool is_aggregate = result.rows > 0;
	db_result_release(&result);
	return is_aggregate;
}

static bool is_bare_query(const struct extract_source *s, const char *filter)
{
	return s->query && !source_is_sample(s) && !s->options->select && !s->options->where &&
	       !s->options->columns.excluded.count && !s->options->shard_id && !s->adds_cursor &&
	       !*filter;
}

char *source_build_sql(const struct extract_source *s, const char *filter)
{
	const char *where = s->options->where;
	struct buf sql = {0}, condition = {0};

	/* Inside a subquery, MariaDB would drop its ORDER BY. */
	if (is_bare_query(s, filter))
		return xstrdup(s->query);
	buf_printf(&sql, "SELECT %.*s FROM %s", (int)s->select.length, s->select.data, s->from);
	db_add_condition(&condition, where ? where : "");
	if (condition.length || *filter)
		buf_printf(&sql, " WHERE %s%s%s", buf_get_text(&condition),
			   where && *filter ? " AND " : "", filter);
	buf_release(&condition);
	if (source_is_sample(s))
		buf_printf(&sql, " LIMIT %d", s->options->max_rows);
	return buf_detach(&sql);
}

int source_open(struct extract_source *s, struct db *db, const struct extract_options *options,
		struct error *err)
{
	s->options = options;
	if (options->table) {
		if (db_find_table(db, options->table, &s->table, err) < 0)
			return -1;
		/* ONLY would read no row of a partitioned table. */
		s->from = xasprintf("%s%s", options->only && s->table.has_children ? "ONLY " : "",
				    s->table.sql);
	} else if (open_query(s, db, err) < 0) {
		return error_wrap(err, "cannot run the query");
	}
	if (s->table.count == 0)
		return error_set(err, ERR_FAILED, "%s has no columns", source_get_name(s));
	if (options->cursor && find_cursor(s, db, err) < 0)
		return -1;
	build_select(s, db);
	if (s->selects_by_name && s->selected == 0)
		return error_set(err, ERR_USAGE, "--exclude leaves no column");
	if (is_bare_query(s, ""))
		return 0;
	char *sql = source_build_sql(s, "");
	db_columns_release(&s->columns);
	int rc = db->driver->scan->describe(db, sql, &s->columns, err);
	free(sql);
	if (s->adds_cursor)
		s->cursor_index = s->columns.count - 1;
	s->shard_id_index = s->columns.count - 1 - s->adds_cursor;
	return rc < 0 ? error_wrap(err, "cannot read %s", source_get_name(s)) : 0;
}

void source_release(struct extract_source *s)
{
	db_table_release(&s->table);
	db_columns_release(&s->columns);
	buf_release(&s->select);
	free(s->query);
	free(s->from);
	free(s->cursor_sql);
	free(s->indexed_cursor_sql);
}
