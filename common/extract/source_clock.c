#include "extract/source_clock.h"

#include "base/text.h"
#include "db/activity.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static struct local_clocks read_local_clocks(void)
{
	struct timespec uptime;

	clock_gettime(CLOCK_BOOTTIME, &uptime);
	return (struct local_clocks){time_get_now(),
				     uptime.tv_sec * SECOND + uptime.tv_nsec / 1000};
}

/* Uptimes are comparable only within one boot. Returns NULL if there is no id. Free it. */
static char *read_boot_id(void)
{
	struct error ignored;

	return text_read_value("/proc/sys/kernel/random/boot_id", &ignored);
}

int source_clock_read(struct source_clock *clock, struct db *db, struct error *err)
{
	clock->before = read_local_clocks();
	int rc = db_read_clock(db, &clock->now, err);
	clock->after = read_local_clocks();
	return rc;
}

struct clock_record source_clock_to_record(const struct source_clock *clock)
{
	return (struct clock_record){true, clock->now, clock->after.wall, clock->after.uptime,
				     read_boot_id()};
}

int64_t source_clock_measure_step(const struct source_clock *clock,
				  const struct clock_record *saved)
{
	if (saved->source == UNKNOWN_TIME || saved->wall == UNKNOWN_TIME ||
	    saved->uptime == UNKNOWN_TIME)
		return 0;
	/* Uptime is never set, so it also shows a step that our wall clock shares with the source.
	 */
	char *boot_id = read_boot_id();
	bool is_same_boot = boot_id && saved->boot_id && strcmp(saved->boot_id, boot_id) == 0;
	free(boot_id);
	int64_t elapsed = is_same_boot ? clock->before.uptime - saved->uptime
				       : clock->before.wall - saved->wall;
	int64_t step = saved->source + MAX(elapsed, 0) - clock->now;
	return step > CLOCK_STEP_TOLERANCE ? step : 0;
}
