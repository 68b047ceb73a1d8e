/* Tables: their columns, keys and sizes. */
#pragma once
#include "base/json.h"
#include "db/connection.h"
#include "db/value.h"

struct db_table_column {
	char *name, *comment;
	char *type_name; /* only in a listing */
	bool is_nullable, leads_index;
	bool is_time;	       /* a timestamp, with or without a zone */
	bool is_set_on_update; /* by the database itself */
	int number;	       /* the driver's own */
};

/* Starts as {0}. */
struct db_table {
	char *sql;	/* quoted and qualified */
	char *name;	/* "public.users", for messages */
	char *identity; /* the same with its database */
	struct db_table_column *columns;
	size_t count;
	json_t *column_indexes; /* by name; see db_table_index_columns() */
	struct list key;
	bool has_xmin;
	bool has_children;	/* an inheritance parent, not a partitioned table */
	int64_t estimated_rows; /* 0 if unknown */
};

struct db_catalog_ops {
	/* Returns 1 and fills `table`, or 0 if there is none. `schema` may be NULL. */
	int (*find_table)(struct db *db, const char *schema, const char *name,
			  struct db_table *table, struct error *err);
	/* Fails if the integer column is fed in a way that breaks its order. May be NULL. */
	int (*check_sequence_order)(struct db *db, const struct db_column *column,
				    struct error *err);
	/* The blocks of a table that can be read by ranges of ctid; else 0. May be NULL. */
	int (*count_blocks)(struct db *db, const struct db_table *table, int64_t *blocks,
			    struct error *err);
};

/* Takes NAME or SCHEMA.NAME, each as it is or in the database's quotes. */
MUST_CHECK int db_find_table(struct db *db, const char *typed, struct db_table *table,
			     struct error *err);
/* Call it once `columns` is filled, and before db_table_find_column(). */
void db_table_index_columns(struct db_table *table);
const struct db_table_column *db_table_find_column(const struct db_table *table, const char *name);
void db_table_release(struct db_table *table);
