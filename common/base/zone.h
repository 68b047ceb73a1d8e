/* The zone that --timezone names. A process has one, since the C library holds its rules. */
#pragma once
#include "base/error.h"

#include <stdint.h>

/* Accepts a name such as Asia/Tokyo or an offset such as +09:00. Call it before starting threads.
 * Until then the zone is UTC. */
MUST_CHECK int zone_select(const char *name, struct error *err);

/* What to add to the instant `utc` to get the time on the zone's clocks. */
int64_t zone_get_offset(int64_t utc);

enum local_time { LOCAL_UNIQUE, LOCAL_SKIPPED, LOCAL_REPEATED };

/* The instant at which the zone's clocks show `local`. A time that is skipped or repeated is read
 * with the offset that held before the change. */
enum local_time zone_to_utc(int64_t local, int64_t *utc);

/* The earliest time that the zone's clocks show at or after the instant `utc`. */
int64_t zone_get_earliest_local(int64_t utc);
