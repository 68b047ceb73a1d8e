/* A table takes only 5 updates in 10 seconds and 1,500 loads a day, so a big or fast load spreads
 * over as many tables as keep it within both. This says which; it sends no request. */
#pragma once
#include "base/calendar.h"

#include <stdbool.h>
#include <stddef.h>

#define QUOTA_MAX_TABLES 200
#define QUOTA_UPDATES 5
#define QUOTA_WINDOW (10 * SECOND)

/* Starts as {0}. Times are monotonic. */
struct bq_quota {
	size_t count;
	struct {
		unsigned loads;
		int64_t free_at[QUOTA_UPDATES]; /* when each of its updates can next be used */
	} tables[QUOTA_MAX_TABLES];
};

/* One update of one table. */
struct bq_reservation {
	size_t table, update;
};

/* Counts a table that has just been created. */
void bq_quota_add_table(struct bq_quota *quota, int64_t now);
/* Reserves a load. False if no table has quota now. */
bool bq_quota_acquire(struct bq_quota *quota, int64_t now, struct bq_reservation *reservation);
/* After that load has ended. */
void bq_quota_release(struct bq_quota *quota, struct bq_reservation reservation, int64_t now);
/* Whether neither waiting nor another table would provide quota. */
bool bq_quota_is_exhausted(const struct bq_quota *quota);
