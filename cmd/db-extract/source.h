/* What is read: the table or query, and the SELECT that the options make of it. */
#pragma once
#include "options.h"

/* A column of the SELECT that is there for the cursor's sake. */
#define CURSOR_COLUMN "_diffsync_cursor"

/* Starts as {0}. */
struct extract_source {
	const struct extract_options *options;
	struct db_table table; /* for a query, only its columns' names */
	char *query;
	char *from;
	struct buf select;
	/* The columns are the table's own, so that its comments, key and cursor apply by name. */
	bool selects_by_name;
	size_t selected; /* by name */
	bool cursor_is_xmin;
	char *cursor_sql;
	const struct db_table_column *cursor_column; /* NULL for an expression */
	char *indexed_cursor_sql;		     /* see struct cursor */
	bool adds_cursor;			     /* as the last column */
	size_t cursor_index;
	size_t shard_id_index; /* with --source-id */
	struct db_columns columns;
};

MUST_CHECK int source_open(struct extract_source *s, struct db *db,
			   const struct extract_options *options, struct error *err);
/* "public.users" or "the query". */
const char *source_get_name(const struct extract_source *s);
/* The SELECT, with `filter` (from db_add_condition(), or empty) beside the user's own. Free it. */
char *source_build_sql(const struct extract_source *s, const char *filter);
/* Whether --max-rows only cuts the result short, with no state to resume from. */
bool source_is_sample(const struct extract_source *s);
/* Returns 1 if --select computes a row from several, so that it cannot be applied by ranges. */
MUST_CHECK int source_combines_rows(const struct extract_source *s, struct db *db,
				    struct error *err);
void source_release(struct extract_source *s);
