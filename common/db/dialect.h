/* The differences between the databases' SQL. */
#pragma once
#include "base/buf.h"
#include "db/connection.h"
#include "db/value.h"

struct db_dialect {
	char name_quote;
	bool indexes_row_comparisons; /* an index serves (a, b) > (1, 2) */
	bool converts_charsets;	      /* so a caller may set a column's `charset` */
	bool names_schema_in_url;     /* so a table's name alone finds it */
	/* Follows a time cursor, and is true of the values that stand for "never set". */
	const char *never_set_sql;
	/* A key column as text that can be saved, and that text as a literal, if the text is valid.
	 */
	void (*add_key_token)(struct buf *sql, const struct db_column *column, const char *name);
	bool (*add_key_literal)(struct buf *sql, const struct db_column *column, const char *token);
};

void db_add_name(const struct db *db, struct buf *sql, const char *name);
/* Adds `condition` to the one in `sql` by AND. Either may be empty. */
void db_add_condition(struct buf *sql, const char *condition);
/* The quoted SCHEMA.NAME, or NAME if `schema` is NULL. Free it. */
char *db_qualify_name(const struct db *db, const char *schema, const char *name);
/* COALESCE of two quoted columns. Free it. */
char *db_format_coalesce(const struct db *db, const char *first, const char *second);
