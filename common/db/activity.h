/* The server's clock, and the writes that a new snapshot may lack. */
#pragma once
#include "db/connection.h"

struct db_transaction {
	char *id; /* constant while the transaction is open */
	char *description;
	int64_t start;	   /* by the server's clock, or UNKNOWN_TIME */
	bool may_be_older; /* its first write may have read the clock before `start` */
};

/* What the server reports about writes that a snapshot taken now may lack. Starts as {0}. */
struct db_activity {
	int64_t now; /* read before the transactions were */
	struct db_transaction *open;
	size_t count;
	char *not_visible_reason; /* set if `open` cannot be trusted, and then perhaps: */
	char *hint;
	bool is_replica;
	int64_t replayed; /* the primary's time of the last commit here, or UNKNOWN_TIME */
};

/* How recent the rows of a snapshot taken now are. Starts as {0}. */
struct db_data_time {
	int64_t now;  /* the server's clock, no later than the snapshot */
	int64_t time; /* the snapshot has every commit up to here, unless `lag_hint` is set */
	/* Set, to free, on a replica that may lag more than `time` shows: how to avoid that. */
	char *lag_hint;
};

struct db_activity_ops {
	bool is_listing_slow;  /* so an extra query to avoid list_open_transactions pays off */
	const char *clock_sql; /* selects the time, in microseconds since 1970 */
	int (*list_open_transactions)(struct db *db, struct db_activity *activity,
				      struct error *err);
	int (*get_data_time)(struct db *db, struct db_data_time *time, struct error *err);
};

MUST_CHECK int db_read_clock(struct db *db, int64_t *now, struct error *err);
void db_activity_add(struct db_activity *activity, const char *id, const char *description,
		     int64_t start, bool may_be_older);
void db_activity_release(struct db_activity *activity);
