/* MySQL: the writes that a snapshot may lack. */
#include "db/activity.h"
#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/random.h"
#include "db/mysql/driver.h"

#include <inttypes.h>
#include <mysqld_error.h>

/* InnoDB refreshes its list only after nobody has read it for this long. */
#define LIST_CACHE_TIME (100 * MILLISECOND)
#define LIST_TIMEOUT (20 * SECOND)

static const char statements_sql[] =
	"SELECT ID, TIME, CONCAT('a statement of connection ', ID, ' of user ', USER), "
	"USER = 'system user' AND (COMMAND LIKE 'Slave%' OR COMMAND IN ('Connect', 'Query')) "
	"FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() "
	"AND COMMAND NOT IN ('Sleep', 'Daemon', 'Binlog Dump', 'Binlog Dump GTID') "
	"AND COALESCE(INFO, '') NOT LIKE '" DB_READER_TAG "%'";

static void set_not_visible(struct db_activity *activity, const char *reason, char *hint)
{
	if (activity->not_visible_reason) {
		free(hint);
		return;
	}
	activity->not_visible_reason = xstrdup(reason);
	activity->hint = hint;
}

static void set_replica(struct db_activity *activity, const char *reason)
{
	activity->is_replica = true;
	set_not_visible(activity, reason, xstrdup("read from the server that takes the writes"));
}

/* The server's role in replication. */
struct replication_role {
	bool is_status_readable; /* this user may ask for the replica's status */
	size_t sources;
	int64_t lag;   /* behind the furthest source, or UNKNOWN_TIME */
	char *account; /* ours, in GRANT's syntax */
};

/* The lag is NULL while a source is not being followed. It is in whole seconds, so round it up. */
static int64_t get_max_lag(const struct db_result *r)
{
	size_t column = db_result_find_column(r, "Seconds_Behind_Source");
	int64_t max = 0;

	if (column == r->columns)
		column = db_result_find_column(r, "Seconds_Behind_Master");
	for (size_t i = 0; i < r->rows; i++) {
		int64_t seconds = db_get_cell_int(r, i, column);

		if (seconds == UNKNOWN_TIME)
			return UNKNOWN_TIME;
		max = seconds + 1 > max ? seconds + 1 : max;
	}
	return max * SECOND;
}

static int read_replica_status(struct db_mysql_connection *my, struct replication_role *role,
			       struct error *err)
{
	const char *keyword = my->version >= 80022 ? "REPLICA" : "SLAVE";
	struct db_result r;

	role->lag = UNKNOWN_TIME;
	if (db_query(&my->base, &r, err, "SHOW %s STATUS",
		     my->is_mariadb ? "ALL SLAVES" : keyword) < 0)
		return my->last_code == ER_SPECIFIC_ACCESS_DENIED_ERROR ? 0 : -1;
	*role = (struct replication_role){
		.is_status_readable = true, .sources = r.rows, .lag = get_max_lag(&r)};
	db_result_release(&r);
	return 0;
}

static int read_server(struct db_mysql_connection *my, struct db_activity *activity,
		       struct replication_role *role, struct error *err)
{
	struct db_result r;

	if (read_replica_status(my, role, err) < 0 ||
	    db_query(&my->base, &r, err,
		     "SELECT %s, @@read_only <> 0 OR @@innodb_read_only, %s, CONCAT("
		     "QUOTE(LEFT(CURRENT_USER(), CHAR_LENGTH(CURRENT_USER()) - 1 - "
		     "CHAR_LENGTH(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))), '@', "
		     "QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))",
		     my->base.driver->activity->clock_sql,
		     my->is_mariadb && !role->is_status_readable ? "@@gtid_slave_pos <> ''" : "0") <
		    0)
		return -1;
	activity->now = db_get_cell_int(&r, 0, 0);
	activity->replayed = UNKNOWN_TIME;
	if (role->sources > 0)
		set_replica(activity, "the server is a replica");
	if (db_cell_equals(&r, 0, 1, "1"))
		set_replica(activity, "the server is read-only, as a replica is");
	role->account = xstrdup(db_get_cell(&r, 0, 3));
	/* A promoted replica keeps its gtid_slave_pos; only its status shows that it has no source.
	 */
	if (db_cell_equals(&r, 0, 2, "1")) {
		activity->is_replica = true;
		set_not_visible(
			activity,
			"the server has replicated from another, and this user may not see whether it still does",
			xasprintf("GRANT SLAVE MONITOR ON *.* TO %s;", role->account));
	}
	db_result_release(&r);
	return 0;
}

/* A statement that waits for a metadata lock has evaluated NOW(), but InnoDB does not list it yet.
 */
static int read_statements(struct db *db, struct db_activity *activity, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "%s", statements_sql) < 0)
		return -1;
	for (size_t i = 0; i < r.rows; i++) {
		int64_t seconds = db_get_cell_int(&r, i, 1);

		if (db_cell_equals(&r, i, 3, "1"))
			set_replica(activity, "the server applies another's writes");
		/* Its age is in whole seconds, and the clock has ticked since `now`. */
		db_activity_add(activity, db_get_cell(&r, i, 0), db_get_cell(&r, i, 2),
				activity->now - ((seconds > 0 ? seconds : 0) + 1) * SECOND, false);
	}
	db_result_release(&r);
	return 0;
}

/* Returns 1, or 0 if the list is an old one: then it does not show this very statement. */
static int read_transactions(struct db *db, struct db_activity *activity, struct error *err)
{
	uint64_t token = get_random_bits();
	int64_t own_start = UNKNOWN_TIME;
	struct db_result r;

	if (db_query(
		    db, &r, err,
		    "SELECT '%016" PRIx64 "', trx_mysql_thread_id = CONNECTION_ID() "
		    "AND trx_query LIKE '%%%016" PRIx64 "%%', "
		    "trx_is_read_only OR trx_autocommit_non_locking OR trx_mysql_thread_id = CONNECTION_ID(), "
		    "TO_SECONDS(trx_started), "
		    /* Only a transaction that has written has an id of its own. */
		    "IF(trx_rows_modified, trx_id, CONCAT(trx_id, '/', trx_started)), trx_mysql_thread_id "
		    "FROM information_schema.INNODB_TRX",
		    token, token) < 0)
		return -1;
	for (size_t i = 0; i < r.rows; i++)
		if (db_cell_equals(&r, i, 1, "1"))
			own_start = db_get_cell_int(&r, i, 3);
	for (size_t i = 0; own_start != UNKNOWN_TIME && i < r.rows; i++) {
		if (db_cell_equals(&r, i, 2, "1"))
			continue;
		/* Start times are in a zone that the server does not name, so go by our own. A
		 * prepared transaction loses its connection, and its start in a restart. */
		int64_t start = db_mysql_get_connection(db)->start_time +
				(db_get_cell_int(&r, i, 3) - own_start - 1) * SECOND;
		bool is_detached = db_cell_equals(&r, i, 5, "0");
		char *description = is_detached ? xstrdup("a prepared transaction (see XA RECOVER)")
						: xasprintf("the transaction of connection %s",
							    db_get_cell(&r, i, 5));

		db_activity_add(activity, db_get_cell(&r, i, 4), description,
				is_detached ? UNKNOWN_TIME : start, true);
		free(description);
	}
	db_result_release(&r);
	return own_start != UNKNOWN_TIME;
}

int db_mysql_list_transactions(struct db *db, struct db_activity *activity, struct error *err)
{
	int64_t deadline = time_get_monotonic() + LIST_TIMEOUT;
	int rc;

	/* Other runs may be asking too, so each waits a different and growing time. */
	for (int64_t spread = LIST_CACHE_TIME / 4; (rc = read_transactions(db, activity, err)) == 0;
	     spread += spread < SECOND ? spread : 0) {
		if (time_get_monotonic() > deadline) {
			error_set(err, ERR_RETRY,
				  "the server's list of open transactions is never up to date");
			return error_add_hint(
				err, "something reads information_schema.INNODB_TRX more than "
				     "ten times a second: make it ask less often");
		}
		if (interrupt_sleep(LIST_CACHE_TIME +
					    (int64_t)(get_random_bits() % (uint64_t)spread),
				    err) < 0)
			return -1;
	}
	return rc < 0 ? -1 : 0;
}

static int list_open_transactions(struct db *db, struct db_activity *activity, struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);
	struct replication_role role = {0};
	int rc = read_server(my, activity, &role, err);

	/* In this order: a statement moves on into InnoDB's list, and never back. */
	if (rc == 0 && !activity->not_visible_reason)
		rc = read_statements(db, activity, err);
	if (rc == 0 && !activity->not_visible_reason &&
	    (rc = db_mysql_list_transactions(db, activity, err)) < 0 &&
	    my->last_code == ER_SPECIFIC_ACCESS_DENIED_ERROR) {
		set_not_visible(activity, "this user may not see other sessions",
				xasprintf("GRANT PROCESS ON *.* TO %s;", role.account));
		activity->is_replica = !role.is_status_readable && !my->is_mariadb;
		rc = 0;
	}
	free(role.account);
	return rc;
}

/* The reported lag is only a minimum: it is 0 on a stalled link, and behind a source that lags. */
static int get_data_time(struct db *db, struct db_data_time *time, struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);
	struct db_activity server = {0};
	struct replication_role role = {0};
	int rc = read_server(my, &server, &role, err);

	if (rc == 0 && !server.is_replica && !role.is_status_readable)
		rc = read_statements(db, &server, err);
	/* Aurora's readers ignore READ COMMITTED, so their snapshot is as old as our transaction.
	 */
	time->now = server.is_replica ? my->start_time : server.now;
	time->time = time->now;
	if (rc == 0 && server.is_replica) {
		time->time -= role.lag == UNKNOWN_TIME ? 0 : role.lag;
		time->lag_hint = xstrdup(server.hint);
	}
	free(role.account);
	db_activity_release(&server);
	return rc;
}

const struct db_activity_ops db_mysql_activity_ops = {
	.is_listing_slow = true,
	.clock_sql = DB_MYSQL_MICROS("NOW(6)"),
	.list_open_transactions = list_open_transactions,
	.get_data_time = get_data_time,
};
