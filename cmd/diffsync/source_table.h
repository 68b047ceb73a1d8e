/* The source's tables, as `db-tables --inspect` describes them. */
#pragma once
#include "base/json.h"
#include "settings.h"

enum strategy { STRATEGY_NONE, STRATEGY_REPLACE, STRATEGY_DIFF, STRATEGY_CURSOR, STRATEGY_XMIN };

const char *strategy_get_name(enum strategy strategy); /* NULL for none */
enum strategy strategy_parse(const char *name);	       /* accepts NULL */

static inline bool strategy_uses_cursor(enum strategy strategy)
{
	return strategy == STRATEGY_CURSOR || strategy == STRATEGY_XMIN;
}

/* Borrows from the listing. */
struct source_table {
	const char *table;		   /* as db-extract --table takes it */
	const char *name, *qualified_name; /* for globs */
	const char *target;
	const char *key;	   /* as --key takes it, or NULL */
	const char *update_cursor; /* a column or expression of the update time, or NULL */
	const char *options;	   /* from --tables, or NULL */
	const char *server;	   /* identifies the database */
	const char *version;	   /* changes with any write; NULL for a large table */
	const char *error;	   /* why the table cannot be read, or NULL */
	const json_t *columns;
	enum strategy strategy; /* that db-tables suggests, or that --tables gives */
	int64_t row_count, data_time;
	bool is_selected, is_large, is_cursor_indexed, has_xmin, has_children;
};

/* Starts as {0}. */
struct source_listing {
	json_t *documents;
	struct source_table *tables;
	size_t count;
};

/* Lists every table, and inspects those that the settings select and `skipped` globs do not name.
 * `views` names the views to include. */
MUST_CHECK int source_listing_read(struct source_listing *listing,
				   const struct sync_settings *settings, const struct list *skipped,
				   const struct list *views, struct error *err);
void source_listing_release(struct source_listing *listing);

bool glob_is_literal(const char *glob);
bool glob_matches_table(const char *glob, const char *name, const char *qualified_name);
bool globs_match_table(const struct list *globs, const char *name, const char *qualified_name);
/* The table's own spelling of a column, in any case if none has exactly that name; or NULL. */
const char *source_table_find_column(const struct source_table *table, const char *name);
