/* Some transactions do not show when they began: a prepared one, or one in MySQL whose first
 * statement waited for a lock. Such a transaction was either running or not yet begun at the poll
 * before the one that first listed it, so that poll's `floor` bounds it. A struct
 * transaction_bounds holds the last floor and the bounds assigned so far. */
#include "extract/open_transactions.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "cli/log.h"
#include "db/activity.h"

#include <string.h>

#define WAIT_TIMEOUT (2500 * MILLISECOND)
#define POLL_INTERVAL (110 * MILLISECOND) /* a little over the life of InnoDB's cached list */
#define RECENT_THRESHOLD (5 * SECOND)
#define LOG_THRESHOLD HOUR
/* Without an earlier poll: MariaDB's default limit on a wait for a metadata lock. */
#define MAX_LOCK_WAIT DAY

static const struct transaction_bound *find_bound(const struct transaction_bounds *bounds,
						  const char *id)
{
	for (size_t i = bounds->count; i-- > 0;)
		if (strcmp(bounds->items[i].id, id) == 0)
			return &bounds->items[i];
	return NULL;
}

static int64_t compute_earliest_start(const struct db_transaction *t,
				      const struct transaction_bounds *previous)
{
	int64_t floor = previous->is_present ? previous->floor : UNKNOWN_TIME;

	if (!t->may_be_older)
		return t->start;
	const struct transaction_bound *bound = find_bound(previous, t->id);
	if (bound)
		return bound->start;
	if (t->start == UNKNOWN_TIME)
		return floor;
	return floor == UNKNOWN_TIME ? t->start - MAX_LOCK_WAIT : MIN(floor, t->start);
}

static bool may_end_soon(const struct open_transactions *open, const struct db_transaction *t,
			 const struct transaction_bounds *saved)
{
	if (t->start == UNKNOWN_TIME)
		return !find_bound(saved, t->id);
	return t->start > open->activity.now - RECENT_THRESHOLD;
}

/* Sets `oldest_start` and `bounds` from the last poll. Returns whether waiting could help. */
static bool update_bounds(struct open_transactions *open, const struct transaction_bounds *saved,
			  int64_t target_time)
{
	const struct transaction_bounds *previous = open->bounds.is_present ? &open->bounds : saved;
	struct transaction_bounds bounds = {.is_present = true, .floor = open->activity.now};
	bool should_poll = true;

	open->oldest_start = open->activity.now;
	for (size_t i = 0; i < open->activity.count; i++) {
		const struct db_transaction *t = &open->activity.open[i];
		/* One that seems to start in the future began before the clock was set back. */
		int64_t start = t->start > open->activity.now + RECENT_THRESHOLD
					? UNKNOWN_TIME
					: compute_earliest_start(t, previous);

		open->oldest_start = MIN(open->oldest_start, start);
		should_poll &= start >= target_time || may_end_soon(open, t, saved);
		if (t->may_be_older)
			transaction_bounds_add(&bounds, t->id, start);
		else
			bounds.floor = MIN(bounds.floor, start);
	}
	transaction_bounds_release(&open->bounds);
	open->bounds = bounds;
	return should_poll && open->oldest_start < target_time;
}

static void log_oldest_transaction(const struct open_transactions *open)
{
	const struct db_transaction *oldest = NULL;

	for (size_t i = 0; i < open->activity.count; i++)
		if (!oldest || open->activity.open[i].start < oldest->start)
			oldest = &open->activity.open[i];
	if (oldest && oldest->start == UNKNOWN_TIME &&
	    open->oldest_start < open->activity.now - LOG_THRESHOLD)
		log_note("%s is still open; until it ends, each run reads the same rows again",
			 oldest->description);
	else if (oldest && oldest->start != UNKNOWN_TIME &&
		 oldest->start < open->activity.now - LOG_THRESHOLD)
		log_note("%s has been open for %.1f hours; until it ends, each run reads again all "
			 "that has changed since it began",
			 oldest->description, (double)(open->activity.now - oldest->start) / HOUR);
	else if (oldest)
		log_verbose("the oldest open transaction is %s", oldest->description);
}

int open_transactions_poll(struct open_transactions *open, struct db *db,
			   const struct transaction_bounds *saved, int64_t target_time,
			   struct error *err)
{
	int64_t deadline = time_get_monotonic() + WAIT_TIMEOUT;

	for (;;) {
		db_activity_release(&open->activity);
		if (db->driver->activity->list_open_transactions(db, &open->activity, err) < 0)
			return error_wrap(err, "cannot list the open transactions");
		if (!update_bounds(open, saved, target_time) || time_get_monotonic() > deadline)
			break;
		if (interrupt_sleep(POLL_INTERVAL, err) < 0)
			return -1;
	}
	log_oldest_transaction(open);
	return 0;
}

void open_transactions_release(struct open_transactions *open)
{
	db_activity_release(&open->activity);
	transaction_bounds_release(&open->bounds);
}
