/* List a database's tables, and choose how each is best synced. */
#pragma once
#include "db/listing.h"
#include "globs.h"
#include "table_list.h"

/* A table of `large` rows or more is not worth replacing on each run. */
MUST_CHECK int discover_tables(struct table_list *tables, struct db *db, struct globs *globs,
			       int64_t large, struct error *err);

/* The name as db-extract --table takes it. Borrows from `listed`. */
const char *get_table_argument(const struct db *db, const struct db_listed_table *listed);
/* Sets the fields `table` and `target`. */
void table_entry_set_names(struct table_entry *entry, const struct db *db,
			   const struct db_listed_table *listed);
/* Sets the fields from `key` to `strategy`. */
void table_entry_set_strategy(struct table_entry *entry, const struct db_listed_table *listed);
/* The column that holds the time of a row's last update, or NULL. */
const struct db_table_column *find_update_column(const struct db_table *table);
/* The column of the same type as `update_column` that holds the creation time, or NULL. */
const struct db_table_column *find_creation_column(const struct db_table *table,
						   const struct db_table_column *update_column);
