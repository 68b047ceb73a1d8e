/* Read the rows of a SELECT from one snapshot. */
#pragma once
#include "db/catalog.h"

#define DB_OTHER_SERVER_MESSAGE                                                                    \
	"the URL leads to several servers; give the endpoint of one instance"

struct db_scan_ops {
	/* Finds the columns of a SELECT, and locks its tables against schema changes. */
	int (*describe)(struct db *db, const char *sql, struct db_columns *columns,
			struct error *err);
	/* Makes the `count` connections in `workers`, which have `is_worker_connection` set, read
	 * `table` from one snapshot on the server of `db`. Returns 1; or 0 if that cannot be
	 * proven, with the reason in `err`. */
	int (*share_snapshot)(struct db *db, const struct db_table *table, struct db **workers,
			      size_t count, struct error *err);
	/* Starts a SELECT that has the described columns, which it borrows. */
	int (*start)(struct db *db, const char *sql, const struct db_columns *columns,
		     struct error *err);
	/* Returns 1 and a value for each column, valid until the next call, with the sum of their
	 * lengths; or 0 once the server has confirmed that the result is complete. */
	int (*read_row)(struct db *db, struct db_value *values, size_t *length, struct error *err);
};
