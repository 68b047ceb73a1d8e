/* A connection to a database, and the interfaces that its driver implements.
 *
 * A connection is one read-only transaction in which each statement has its own snapshot. So the
 * open transactions can be listed before the rows' snapshot is taken, locks taken on the way keep
 * a rewritten or truncated table from appearing empty, and a pooler sees a single transaction.
 * The order of calls is: db_find_table(), describe, the watermark, start, read_row.
 *
 * Every operation returns -1 on failure, with ERR_RETRY if a rerun may succeed. */
#pragma once
#include "base/calendar.h"
#include "base/error.h"
#include "db/result.h"

#define DB_DEFAULT_TIMEOUT HOUR
/* Starts each of our statements, so that other runs can tell that it writes nothing. */
#define DB_READER_TAG "/* diffsync reader */ "
#define DB_WORKER_LOCK_TIMEOUT (10 * SECOND)
#define DB_LOCK_TIMEOUT_HINT                                                                       \
	"another session has locked the table: run it again once that has ended"

struct db_options {
	int64_t timeout;      /* the longest wait for data from the server */
	int64_t lock_timeout; /* the longest wait for a table's lock; 0 for the server's own */
	bool allow_row_security;
	/* Another connection of this run holds the table's lock. A schema change that waits for
	 * that one would block this one for ever, so this one does not wait long. */
	bool is_worker_connection;
};

/* Each interface is declared in the header of its name. */
struct db_driver {
	const struct db_connection_ops *connection;
	const struct db_dialect *dialect;
	const struct db_catalog_ops *catalog;
	const struct db_listing_ops *listing;
	const struct db_scan_ops *scan;
	const struct db_activity_ops *activity;
	const struct db_xmin_ops *xmin; /* NULL unless a table can have `has_xmin` */
};

struct db {
	const struct db_driver *driver;
	struct db_options options;
};

struct db_connection_ops {
	struct db *(*connect)(const char *url, const struct db_options *options, struct error *err);
	/* Cancels a statement that is still running, and frees. */
	void (*close)(struct db *db);
	/* Runs one statement. `result` may be NULL. */
	int (*query)(struct db *db, const char *sql, struct db_result *result, struct error *err);
};

static inline int64_t db_get_lock_timeout(const struct db *db)
{
	return db->options.is_worker_connection ? DB_WORKER_LOCK_TIMEOUT : db->options.lock_timeout;
}

void db_close(struct db *db); /* accepts NULL */

/* Runs one statement; `result` may be NULL, and needs releasing only after success. */
MUST_CHECK PRINTF_LIKE(4, 5) int db_query(struct db *db, struct db_result *result,
					  struct error *err, const char *format, ...);
/* Selects an expression that gives microseconds since 1970. */
MUST_CHECK int db_select_time(struct db *db, const char *sql, int64_t *time, struct error *err);
