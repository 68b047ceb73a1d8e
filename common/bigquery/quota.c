#include "bigquery/quota.h"

#define MAX_LOADS 1000 /* of 1,500, since failed loads count too */
#define IN_USE INT64_MAX

void bq_quota_add_table(struct bq_quota *quota, int64_t now)
{
	quota->tables[quota->count++].free_at[0] = now + QUOTA_WINDOW;
}

bool bq_quota_acquire(struct bq_quota *quota, int64_t now, struct bq_reservation *reservation)
{
	for (size_t t = 0; t < quota->count; t++) {
		for (size_t u = 0; u < QUOTA_UPDATES && quota->tables[t].loads < MAX_LOADS; u++) {
			if (quota->tables[t].free_at[u] <= now) {
				quota->tables[t].free_at[u] = IN_USE;
				quota->tables[t].loads++;
				*reservation = (struct bq_reservation){t, u};
				return true;
			}
		}
	}
	return false;
}

void bq_quota_release(struct bq_quota *quota, struct bq_reservation reservation, int64_t now)
{
	quota->tables[reservation.table].free_at[reservation.update] = now + QUOTA_WINDOW;
}

bool bq_quota_is_exhausted(const struct bq_quota *quota)
{
	for (size_t t = 0; t < QUOTA_MAX_TABLES; t++)
		if (quota->tables[t].loads < MAX_LOADS)
			return false;
	return true;
}
