/* Detect that the source's clock was set back between two runs, by comparing it with ours. */
#pragma once
#include "db/activity.h"
#include "extract/watermark_state.h"

/* Smaller differences are drift or measurement error, which the lookback covers. */
#define CLOCK_STEP_TOLERANCE SECOND

struct local_clocks {
	int64_t wall, uptime;
};

/* One reading of the source's clock, between two readings of ours. */
struct source_clock {
	int64_t now;
	struct local_clocks before, after;
};

MUST_CHECK int source_clock_read(struct source_clock *clock, struct db *db, struct error *err);
struct clock_record source_clock_to_record(const struct source_clock *clock);
/* How far the source's clock has gone back since `saved`; 0 if it has not. */
int64_t source_clock_measure_step(const struct source_clock *clock,
				  const struct clock_record *saved);
