#include "db/dialect.h"

#include <string.h>

void db_add_name(const struct db *db, struct buf *sql, const char *name)
{
	buf_add_quoted(sql, name, db->driver->dialect->name_quote);
}

void db_add_condition(struct buf *sql, const char *condition)
{
	/* The newline ends a comment in the user's own condition. */
	if (*condition)
		buf_printf(sql, "%s(%s%s)", sql->length ? " AND " : "", condition,
			   strstr(condition, "--") || strchr(condition, '#') ? "\n" : "");
}

char *db_qualify_name(const struct db *db, const char *schema, const char *name)
{
	struct buf sql = {0};

	if (schema) {
		db_add_name(db, &sql, schema);
		buf_add_char(&sql, '.');
	}
	db_add_name(db, &sql, name);
	return buf_detach(&sql);
}

char *db_format_coalesce(const struct db *db, const char *first, const char *second)
{
	struct buf sql = {0};

	buf_add_text(&sql, "COALESCE(");
	db_add_name(db, &sql, first);
	buf_add_text(&sql, ", ");
	db_add_name(db, &sql, second);
	buf_add_char(&sql, ')');
	return buf_detach(&sql);
}
