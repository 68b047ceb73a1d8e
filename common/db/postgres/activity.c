/* PostgreSQL: the writes that a snapshot may lack. */
#include "db/activity.h"
#include "base/memory.h"
#include "db/postgres/driver.h"

static const char copies_sql[] =
	"SELECT CASE relkind WHEN 'm' THEN 'a materialized view' WHEN 'f' THEN 'a foreign table' "
	"ELSE 'fed by logical replication' END, c.oid::regclass FROM pg_catalog.pg_class c "
	"WHERE c.oid = ANY (" RELATIONS_READ ") AND (relkind IN ('m', 'f') "
	"OR c.oid = ANY (ARRAY(SELECT srrelid FROM pg_catalog.pg_subscription_rel))) LIMIT 1";

/* Aurora's replicas reject the query for their last replay time. */
static const char server_sql[] =
	"SELECT pg_catalog.pg_stat_clear_snapshot(), pg_catalog.pg_is_in_recovery(), "
	"pg_catalog.pg_has_role('pg_read_all_stats', 'USAGE'), pg_catalog.quote_ident(current_user), "
	"pg_catalog.current_setting('max_prepared_transactions') <> '0', "
	"CASE WHEN pg_catalog.pg_is_in_recovery() AND pg_catalog.to_regproc('aurora_version') IS NULL "
	"THEN " POSTGRES_MICROS("pg_catalog.pg_last_xact_replay_timestamp()") " END, " POSTGRES_MICROS(
		"pg_catalog.clock_timestamp()");

static const char sessions_sql[] = "SELECT pid, " POSTGRES_MICROS(
	"xact_start") ", state, "
		      "'process ' || pid || ' of user ' || COALESCE(usename, '?') "
		      "FROM pg_catalog.pg_stat_activity WHERE datname = pg_catalog.current_database() "
		      "AND (xact_start IS NOT NULL OR state = 'disabled') AND pid <> pg_catalog.pg_backend_pid() "
		      "AND backend_type NOT IN ('autovacuum worker', 'walsender', 'parallel worker') "
		      "AND (backend_xid IS NOT NULL OR pg_catalog.strpos(query, '" DB_READER_TAG
		      "') <> 1)";

static const char prepared_sql[] =
	"SELECT transaction, 'prepared transaction ' || pg_catalog.quote_literal(gid) "
	"FROM pg_catalog.pg_prepared_xacts WHERE database = pg_catalog.current_database()";

static const char subscribed_sql[] =
	"SELECT 1 FROM pg_catalog.pg_subscription_rel WHERE srrelid = ANY (" RELATIONS_READ
	") LIMIT 1";

static int read_sessions(struct db *db, struct db_activity *activity, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "%s", sessions_sql) < 0)
		return -1;
	for (size_t i = 0; i < r.rows && !activity->not_visible_reason; i++) {
		if (db_cell_equals(&r, i, 2, "disabled")) {
			activity->not_visible_reason =
				xasprintf("track_activities is off for %s", db_get_cell(&r, i, 3));
			activity->hint = xstrdup("set track_activities = on");
		} else {
			db_activity_add(activity, db_get_cell(&r, i, 0), db_get_cell(&r, i, 3),
					db_get_cell_int(&r, i, 1), false);
		}
	}
	db_result_release(&r);
	return 0;
}

/* After the sessions: a transaction moves from that list to this one, and never back. */
static int read_prepared(struct db *db, struct db_activity *activity, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "%s", prepared_sql) < 0)
		return -1;
	for (size_t i = 0; i < r.rows; i++)
		db_activity_add(activity, db_get_cell(&r, i, 0), db_get_cell(&r, i, 1),
				UNKNOWN_TIME, true);
	db_result_release(&r);
	return 0;
}

static int check_for_copies(struct db *db, struct db_activity *activity, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "%s", copies_sql) < 0)
		return -1;
	if (r.rows > 0) {
		activity->is_replica = true;
		activity->replayed = UNKNOWN_TIME;
		activity->not_visible_reason =
			xasprintf("%s is %s", db_get_cell(&r, 0, 1), db_get_cell(&r, 0, 0));
	}
	db_result_release(&r);
	return 0;
}

static int list_open_transactions(struct db *db, struct db_activity *activity, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "%s", server_sql) < 0)
		return -1;
	activity->is_replica = db_cell_equals(&r, 0, 1, "t");
	activity->replayed = db_get_cell_int(&r, 0, 5);
	activity->now = db_get_cell_int(&r, 0, 6);
	int rc = check_for_copies(db, activity, err);
	if (!activity->not_visible_reason && activity->is_replica) {
		activity->not_visible_reason = xstrdup("the server is a standby");
		activity->hint = xstrdup("read from the primary");
	} else if (!activity->not_visible_reason && !db_cell_equals(&r, 0, 2, "t")) {
		activity->not_visible_reason = xstrdup("this user may not see other sessions");
		/* Managed services let their administrator grant only this parent role. */
		activity->hint = xasprintf("GRANT pg_monitor TO %s;", db_get_cell(&r, 0, 3));
	}
	if (rc == 0 && !activity->not_visible_reason)
		rc = read_sessions(db, activity, err);
	if (rc == 0 && !activity->is_replica && db_cell_equals(&r, 0, 4, "t"))
		rc = read_prepared(db, activity, err);
	db_result_release(&r);
	return rc;
}

/* A standby that has replayed all it received may still lag, as may the server it follows. Only
 * the last replayed commit proves how recent it is. */
static int get_data_time(struct db *db, struct db_data_time *time, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "%s", server_sql) < 0)
		return -1;
	bool is_standby = db_cell_equals(&r, 0, 1, "t");
	int64_t replayed = db_get_cell_int(&r, 0, 5);
	time->time = time->now = db_get_cell_int(&r, 0, 6);
	db_result_release(&r);
	if (replayed != UNKNOWN_TIME)
		time->time = replayed;
	else if (is_standby)
		time->lag_hint = xstrdup("use a standby that reports the last commit it replayed; "
					 "after a restart, commit a write on the primary");
	if (time->lag_hint)
		return 0;
	if (db_query(db, &r, err, "%s", subscribed_sql) < 0)
		return -1;
	if (r.rows > 0)
		time->lag_hint = xstrdup("read from the publisher of the table's subscription");
	db_result_release(&r);
	return 0;
}

const struct db_activity_ops postgres_activity_ops = {
	.clock_sql = POSTGRES_MICROS("pg_catalog.clock_timestamp()"),
	.list_open_transactions = list_open_transactions,
	.get_data_time = get_data_time,
};
