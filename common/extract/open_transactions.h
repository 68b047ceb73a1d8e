/* Find a time such that every transaction which a new snapshot may lack started later. */
#pragma once
#include "db/activity.h"
#include "extract/watermark_state.h"

/* Starts as {0}. */
struct open_transactions {
	int64_t oldest_start;		  /* UNKNOWN_TIME if some transaction may be of any age */
	struct db_activity activity;	  /* from the last poll */
	struct transaction_bounds bounds; /* to save for the next run */
};

/* `saved` is the last run's `bounds`. Waits briefly for recent transactions to end, if that would
 * raise `oldest_start` to `target_time`. Logs a transaction that has been open for hours. */
MUST_CHECK int open_transactions_poll(struct open_transactions *open, struct db *db,
				      const struct transaction_bounds *saved, int64_t target_time,
				      struct error *err);
void open_transactions_release(struct open_transactions *open);
