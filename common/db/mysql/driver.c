/* MySQL: the session, its settings, and statements that can be interrupted. */
#include "db/mysql/driver.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/workers.h"
#include "cli/log.h"
#include "db/activity.h"
#include "db/socket.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define CANCEL_SECONDS 5

/* Whatever the server's defaults, values are read untruncated, in UTF-8 and UTC, no limit cuts the
 * result short, and a slow reader is not cut off. */
static const char settings[] =
	"SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', sql_auto_is_null = 0, "
	"sql_select_limit = 18446744073709551615, sql_big_selects = 1, lc_time_names = 'en_US', "
	"group_concat_max_len = 1073741824, net_write_timeout = 31536000, wait_timeout = 86400";

static void *watch_for_interrupt(void *argument)
{
	struct db_mysql_connection *my = argument;
	struct error interrupted;

	if (interrupt_wait(my->watcher_stop, POLLIN, -1, &interrupted) < 0)
		shutdown(my->socket, SHUT_RDWR);
	return NULL;
}

/* The server notices a closed socket only when it next has a row to send. */
static void cancel_query(const struct db_mysql_connection *my)
{
	struct error ignored;
	struct db_mysql_connection other = {.base = my->base};
	struct db_result own_queries = {0};

	other.conn = db_mysql_open_connection(&my->url, CANCEL_SECONDS * SECOND, &ignored);
	if (!other.conn)
		return;
	/* Behind a load balancer this may be another server, where the id is somebody else's. */
	if (db_query(
		    &other.base, &own_queries, &ignored,
		    "SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = %lu AND INFO LIKE '%s%%'",
		    my->thread, DB_READER_TAG) == 0 &&
	    own_queries.rows > 0 &&
	    db_query(&other.base, NULL, &ignored, "KILL QUERY %lu", my->thread) < 0)
		log_verbose("cannot cancel the query: %s", ignored.message);
	db_result_release(&own_queries);
	mysql_close(other.conn);
}

static void close_connection(struct db *db)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);

	if (my->watcher_stop > 0) {
		eventfd_write(my->watcher_stop, 1);
		pthread_join(my->watcher, NULL);
		close(my->watcher_stop);
	}
	if (my->has_running_statement) {
		/* Otherwise closing the statement would read the rest of its rows. */
		shutdown(my->socket, SHUT_RDWR);
		cancel_query(my);
	}
	db_mysql_release_scan(my);
	if (my->conn)
		mysql_close(my->conn);
	if (my->socket > 0)
		close(my->socket);
	if (db->options.is_worker_connection)
		mysql_thread_end();
	db_url_release(&my->url);
	free(my);
}

/* A proxy announces its own version in the handshake, so ask the server behind it. */
static int read_version(struct db_mysql_connection *my, struct error *err)
{
	struct db_result r;

	if (db_query(&my->base, &r, err, "SELECT VERSION() AS server_version") < 0)
		return -1;
	char *text = r.rows ? r.cells[0] : NULL;
	my->is_mariadb = text && strstr(text, "MariaDB");
	for (int part = 0; text && part < 3; part++)
		my->version = my->version * 100 + strtol(text + (*text == '.'), &text, 10) % 100;
	db_result_release(&r);
	return 0;
}

static int begin_session(struct db_mysql_connection *my, struct error *err)
{
	struct db *db = &my->base;
	char lock_setting[sizeof("lock_wait_timeout = 9223372036854775807, ")] = "";

	if (db_get_lock_timeout(db))
		snprintf(lock_setting, sizeof(lock_setting), "lock_wait_timeout = %" PRId64 ", ",
			 (db_get_lock_timeout(db) + SECOND - 1) / SECOND);
#ifdef MARIADB_PACKAGE_VERSION_ID
	my->socket = dup(mysql_get_socket(my->conn));
#else
	my->socket = dup(my->conn->net.fd);
#endif
	my->thread = mysql_thread_id(my->conn);
	socket_enable_keepalive(my->socket);
	my->watcher_stop = eventfd(0, EFD_CLOEXEC);
	if (my->watcher_stop < 0)
		return error_set_errno(err, "cannot watch for signals");
	if (thread_start(&my->watcher, watch_for_interrupt, my, err) < 0) {
		close(my->watcher_stop);
		my->watcher_stop = 0;
		return -1;
	}
	if (read_version(my, err) < 0 ||
	    db_query(db, NULL, err, "%s, %s%s", settings, lock_setting,
		     my->is_mariadb ? "max_statement_time = 0, idle_transaction_timeout = 0, "
				      "idle_readonly_transaction_timeout = 0"
				    : "max_execution_time = 0") < 0 ||
	    db_query(db, NULL, err, "SET SESSION TRANSACTION ISOLATION LEVEL %s, READ ONLY",
		     db->options.is_worker_connection ? "REPEATABLE READ" : "READ COMMITTED") < 0)
		return -1;
	/* db_mysql_share_snapshot() starts a worker's transaction. */
	if (db->options.is_worker_connection)
		return 0;
	if (db_read_clock(db, &my->start_time, err) < 0)
		return -1;
	/* The clause takes no snapshot at this level, but lists us among InnoDB's transactions. */
	return db_query(db, NULL, err, "START TRANSACTION WITH CONSISTENT SNAPSHOT");
}

static struct db *open_connection(const char *url, const struct db_options *options,
				  struct error *err)
{
	struct db_mysql_connection *my = xcalloc(1, sizeof(*my));

	my->base = (struct db){&db_mysql_driver, *options};
	if (db_url_parse(&my->url, url, err) == 0 &&
	    (my->conn = db_mysql_open_connection(&my->url, options->timeout, err))) {
		interrupt_catch();
		if (begin_session(my, err) == 0)
			return &my->base;
	}
	close_connection(&my->base);
	return NULL;
}

static const struct db_connection_ops connection_ops = {
	.connect = open_connection,
	.close = close_connection,
	.query = db_mysql_run_query,
};

const struct db_driver db_mysql_driver = {
	.connection = &connection_ops,
	.dialect = &db_mysql_dialect,
	.catalog = &db_mysql_catalog_ops,
	.listing = &db_mysql_listing_ops,
	.scan = &db_mysql_scan_ops,
	.activity = &db_mysql_activity_ops,
};
