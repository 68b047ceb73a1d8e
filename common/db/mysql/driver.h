/* Shared by the files of the MySQL driver, and by nothing else. It keeps to the API that Oracle's
 * and MariaDB's client libraries share, and speaks to the servers of both. */
#pragma once
#include "base/json.h"
#include "db/activity.h"
#include "db/scan.h"
#include "db/url.h"

#include <mysql.h>
#include <pthread.h>

#define DB_MYSQL_MICROS(time) "CAST(UNIX_TIMESTAMP(" time ") * 1000000 AS SIGNED)"

enum db_mysql_wire_type {
	MY_INTEGER,
	MY_UNSIGNED,
	MY_BIT,
	MY_FLOAT,
	MY_DOUBLE,
	MY_DECIMAL,
	MY_CALENDAR,
	MY_DURATION,
	MY_TEXT,
	MY_BYTES,
	MY_VECTOR,
};

enum tls_mode { TLS_DISABLED, TLS_PREFERRED, TLS_REQUIRED, TLS_VERIFY_CA, TLS_VERIFY_IDENTITY };

struct db_mysql_column_buffer;

struct db_mysql_connection {
	struct db base;
	struct db_url url;
	MYSQL *conn;
	int socket; /* a copy, since the library closes its own on an error */
	unsigned long thread;
	int64_t start_time; /* just before our transaction did, by the server's clock */
	unsigned last_code; /* of the last statement */
	bool is_mariadb;
	long version;		    /* 80022 for 8.0.22 */
	bool has_running_statement; /* a statement may still be running on the server */
	/* The library's calls cannot be interrupted, so a thread closes the socket under them. */
	pthread_t watcher;
	int watcher_stop;
	/* Of the SELECT in progress. */
	MYSQL_STMT *statement;
	const struct db_columns *columns;
	MYSQL_BIND *binds;
	struct db_mysql_column_buffer *slots;
	bool must_bind;
	size_t bytes_since_wait;
};

extern const struct db_driver db_mysql_driver;
extern const struct db_dialect db_mysql_dialect;
extern const struct db_catalog_ops db_mysql_catalog_ops;
extern const struct db_listing_ops db_mysql_listing_ops;
extern const struct db_scan_ops db_mysql_scan_ops;
extern const struct db_activity_ops db_mysql_activity_ops;

static inline struct db_mysql_connection *db_mysql_get_connection(struct db *db)
{
	return (struct db_mysql_connection *)db;
}

/* The client groups of ~/.my.cnf and the files it includes, as {name: value, or true if it has
 * none}, with names in lower case and '-' for '_'. Returns NULL on failure. */
json_t *db_mysql_read_option_file(struct error *err);
/* Adds the options in `text` to `settings`. `depth` counts the !include directives followed so far;
 * at DB_MYSQL_MAX_INCLUDE_DEPTH a further one is an error. */
#define DB_MYSQL_MAX_INCLUDE_DEPTH 10
MUST_CHECK int db_mysql_parse_option_file(json_t *settings, const char *text, size_t length,
					  int depth, struct error *err);
/* Call it just before connecting, in the same thread. */
void db_mysql_set_tls(MYSQL *conn, enum tls_mode mode);
/* Opens a connection as the URL says. Returns NULL on failure. */
MYSQL *db_mysql_open_connection(const struct db_url *url, int64_t timeout, struct error *err);
/* Describes a failure that took the time since `began`, by time_get_monotonic(). Returns -1. */
int db_mysql_set_error(struct db_mysql_connection *my, unsigned code, const char *message,
		       int64_t start_time, struct error *err);
/* Returns NULL on failure. */
MYSQL_STMT *db_mysql_prepare_statement(struct db_mysql_connection *my, const char *sql,
				       struct error *err);

int db_mysql_run_query(struct db *db, const char *sql, struct db_result *result, struct error *err);
int db_mysql_describe_query(struct db *db, const char *sql, struct db_columns *columns,
			    struct error *err);
/* Returns 1 if the catalog shows this user every column of the table's keys, else 0. */
int db_mysql_shows_complete_keys(struct db *db, const struct db_table *table, struct error *err);
/* Adds InnoDB's open transactions that may write, from a list that is proven current. */
int db_mysql_list_transactions(struct db *db, struct db_activity *activity, struct error *err);
int db_mysql_share_snapshot(struct db *db, const struct db_table *table, struct db **workers,
			    size_t count, struct error *err);
void db_mysql_release_scan(struct db_mysql_connection *my);
