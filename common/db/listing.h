/* All tables of a database at once: definitions from a few catalog queries, then row counts and
 * versions from batched probes. A table that cannot be read fails only its own probe. */
#pragma once
#include "db/catalog.h"

/* What a probe finds out. Each includes the one before. */
enum db_probe { DB_PROBE_NONE, DB_PROBE_ACCESS, DB_PROBE_COUNT, DB_PROBE_VERSION };

struct db_listed_table {
	struct db_table table;	/* `key` is the primary key, also of an inheritance parent */
	char *id;		/* the driver's own; NULL if db_listing_add_table() found it */
	char *schema, *name;	/* NULL if `id` is */
	struct list unique_key; /* of the first unique index whose columns are all NOT NULL */
	int64_t byte_count;	/* 0 if unknown */
	bool is_in_default_schema;
	bool is_view;	     /* or a materialized view, or a foreign table */
	bool is_subscribed;  /* fed by logical replication, whose lag is unknown */
	enum db_probe probe; /* set by the caller; db_listing_probe() sets the rest */
	bool is_large;
	char *version; /* changes with the rows and the columns; or NULL */
	char *error;   /* why the table cannot be read; or NULL */
};

/* Starts as {0}. */
struct db_listing {
	struct db_listed_table *tables;
	size_t count;
};

/* The result columns of the three catalog queries. A flag is 1 or 0. */
enum db_tables_field {
	DB_TABLES_ID,
	DB_TABLES_SCHEMA,
	DB_TABLES_NAME,
	DB_TABLES_IS_IN_DEFAULT_SCHEMA,
	DB_TABLES_BYTES, /* may be NULL */
	DB_TABLES_ROWS,	 /* may be NULL */
	DB_TABLES_IS_VIEW,
	DB_TABLES_HAS_XMIN,
	DB_TABLES_HAS_CHILDREN,
	DB_TABLES_IS_SUBSCRIBED,
};
enum db_columns_field {
	DB_COLUMNS_TABLE_ID,
	DB_COLUMNS_NAME,
	DB_COLUMNS_TYPE,
	DB_COLUMNS_COMMENT,
	DB_COLUMNS_IS_NULLABLE,
	DB_COLUMNS_IS_TIME,
	DB_COLUMNS_IS_SET_ON_UPDATE,
};
enum db_indexes_field {
	DB_INDEXES_TABLE_ID,
	DB_INDEXES_ID,
	DB_INDEXES_COLUMN, /* NULL for an expression */
	DB_INDEXES_IS_PRIMARY,
	DB_INDEXES_IS_UNIQUE,
};

struct db_listing_ops {
	/* None of them waits for a table's lock. The rows of one index are consecutive. */
	const char *tables_sql, *columns_sql, *indexes_sql;
	/* Takes a table's id and gives its size in bytes. May be NULL. */
	const char *size_function;
	/* "host:port/database", to free. */
	char *(*format_server)(struct db *db);
	/* Appends a 64-bit hash of the row `t`, which depends on every bit of every column. */
	void (*add_row_hash)(struct db *db, struct buf *sql, const struct db_table *table);
	/* Removes the keys that the catalog may have shown only in part. May be NULL. */
	int (*verify_keys)(struct db *db, struct db_listed_table *listed, struct error *err);
	/* Sets the lock timeout, and the savepoint that roll_back() returns to. */
	int (*set_savepoint)(struct db *db, int64_t lock_timeout, struct error *err);
	/* Releases the locks of the statements since then, and recovers from a failed one. */
	int (*roll_back)(struct db *db, struct error *err);
};

/* Lists tables and views. Partitions count as their root. */
MUST_CHECK int db_listing_read(struct db_listing *listing, struct db *db, struct error *err);
/* Appends the table that db_find_table() finds for `typed`, or an entry with its error. */
MUST_CHECK int db_listing_add_table(struct db_listing *listing, struct db *db, const char *typed,
				    struct error *err);
/* Runs each table's `probe`, which reads at most `large_row_count` rows, and corrects its
 * `estimated_rows`. An inheritance parent is read without its children. */
MUST_CHECK int db_listing_probe(struct db_listing *listing, struct db *db, int64_t large_row_count,
				struct error *err);
void db_listing_release(struct db_listing *listing);
