#include "db/activity.h"

#include "base/memory.h"

int db_read_clock(struct db *db, int64_t *now, struct error *err)
{
	return db_select_time(db, db->driver->activity->clock_sql, now, err);
}

void db_activity_add(struct db_activity *activity, const char *id, const char *description,
		     int64_t start, bool may_be_older)
{
	activity->open =
		xreallocarray(activity->open, activity->count + 1, sizeof(*activity->open));
	activity->open[activity->count++] =
		(struct db_transaction){xstrdup(id), xstrdup(description), start, may_be_older};
}

void db_activity_release(struct db_activity *activity)
{
	for (size_t i = 0; i < activity->count; i++) {
		free(activity->open[i].id);
		free(activity->open[i].description);
	}
	free(activity->open);
	free(activity->not_visible_reason);
	free(activity->hint);
	*activity = (struct db_activity){0};
}
