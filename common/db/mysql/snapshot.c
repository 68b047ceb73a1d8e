/* MySQL: one snapshot for several connections, without blocking writers.
 *
 * InnoDB cannot export a snapshot, but two snapshots are equal if no write commits between them.
 * That holds if no transaction that may write is open before the first, and the transaction id
 * counter, read before that check, is unchanged after the last. */
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/random.h"
#include "db/mysql/driver.h"

#include <inttypes.h>

#define MAX_ATTEMPTS 10
#define RETRY_DELAY (110 * MILLISECOND) /* InnoDB caches its transaction list for 100 ms */
#define COUNTER_LABEL "\nTRANSACTIONS\n------------\nTrx id counter "
#define STATUS_TEXT_COLUMN 2

static int read_transaction_counter(struct db *db, uint64_t *counter, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "SHOW ENGINE INNODB STATUS") < 0)
		return -1;
	const char *status = db_get_cell(&r, 0, STATUS_TEXT_COLUMN);
	const char *label = status ? strstr(status, COUNTER_LABEL) : NULL;
	/* The status also quotes statements, which could contain the label. */
	bool is_unique = label && !strstr(label + 1, COUNTER_LABEL);
	*counter = is_unique ? strtoull(label + strlen(COUNTER_LABEL), NULL, 10) : 0;
	db_result_release(&r);
	return *counter ? 0
			: error_set(err, ERR_FAILED,
				    "SHOW ENGINE INNODB STATUS has no transaction id counter");
}

/* A view may read tables of any engine, and an Aurora reader does not count the writer's ids. */
static int check_engine(struct db *db, const struct db_table *table, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "SELECT @@innodb_read_only") < 0)
		return -1;
	bool is_read_only = !db_cell_equals(&r, 0, 0, "0");
	db_result_release(&r);
	if (is_read_only)
		return error_set(err, ERR_FAILED, "the server has innodb_read_only set");
	if (db_query(db, &r, err, "SHOW CREATE TABLE %s", table->sql) < 0)
		return -1;
	/* Line breaks in comments and defaults are escaped, so this is the table's own option. */
	bool is_innodb =
		r.columns == 2 && r.rows == 1 && strstr(db_get_cell(&r, 0, 1), "\n) ENGINE=InnoDB");
	db_result_release(&r);
	return is_innodb ? 0 : error_set(err, ERR_FAILED, "only an InnoDB table has snapshots");
}

/* Returns 1 if the workers' new snapshots are equal, or 0 if a write may have come between. */
static int try_snapshots(struct db *db, struct db **workers, size_t count, struct error *err)
{
	struct db_activity activity = {0};
	uint64_t before, after;

	if (read_transaction_counter(db, &before, err) < 0)
		return -1;
	int rc = db_mysql_list_transactions(db, &activity, err);
	size_t writer_count = activity.count;
	db_activity_release(&activity);
	if (rc < 0 || writer_count > 0)
		return rc;
	for (size_t i = 0; i < count; i++)
		if (db_query(workers[i], NULL, err, "START TRANSACTION WITH CONSISTENT SNAPSHOT") <
		    0)
			return -1;
	return read_transaction_counter(db, &after, err) < 0 ? -1 : after == before;
}

static int start_snapshots(struct db *db, struct db **workers, size_t count, struct error *err)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		int rc = try_snapshots(db, workers, count, err);

		if (rc != 0)
			return rc < 0 ? -1 : 0;
		if (interrupt_sleep(RETRY_DELAY, err) < 0)
			return -1;
	}
	return error_set(err, ERR_FAILED,
			 "the server had write transactions during each of %d attempts",
			 MAX_ATTEMPTS);
}

/* Only sessions of one server see each other's named locks. The lock ends with the session. */
static int check_same_server(struct db *db, struct db **workers, size_t count, struct error *err)
{
	char *name = xasprintf("diffsync_%016" PRIx64, get_random_bits());
	int rc = db_query(db, NULL, err, "SELECT GET_LOCK('%s', 0)", name);

	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct db_result r;

		if ((rc = db_query(workers[i], &r, err, "SELECT IS_USED_LOCK('%s')", name)) < 0)
			break;
		if (!db_get_cell(&r, 0, 0))
			rc = error_set(err, ERR_FAILED, DB_OTHER_SERVER_MESSAGE);
		db_result_release(&r);
	}
	free(name);
	return rc;
}

int db_mysql_share_snapshot(struct db *db, const struct db_table *table, struct db **workers,
			    size_t count, struct error *err)
{
	/* The server is checked last: a proxy binds a connection to one only in a transaction. */
	if (check_engine(db, table, err) == 0 && start_snapshots(db, workers, count, err) == 0 &&
	    check_same_server(db, workers, count, err) == 0)
		return 1;
	return err->kind == ERR_FAILED ? 0 : -1;
}
