#include "base/zone.h"

#include "base/calendar.h"
#include "base/io.h"
#include "base/memory.h"

#include <time.h>

static bool has_rules;
static int64_t fixed_offset;

int zone_select(const char *name, struct error *err)
{
	has_rules = false;
	if (parse_utc_offset(name, strlen(name), &fixed_offset))
		return 0;
	const char *directory = getenv("TZDIR");
	char *setting = xasprintf(":%s/%s", directory ? directory : "/usr/share/zoneinfo", name);
	struct buf rules = {0};

	/* The C library silently treats an unknown zone as UTC. */
	has_rules = !strchr(name, '.') && strcmp(name, "localtime") != 0 &&
		    io_read_file(setting + 1, &rules, MIB, err) == 0 &&
		    strncmp(buf_get_text(&rules), "TZif", 4) == 0 && setenv("TZ", setting, 1) == 0;
	tzset();
	buf_release(&rules);
	free(setting);
	if (has_rules)
		return 0;
	error_set(err, ERR_USAGE, "unknown time zone '%s'", name);
	return error_add_hint(err,
			      "give UTC, an offset such as +09:00, or a name such as Asia/Tokyo "
			      "(names need the tzdata package)");
}

int64_t zone_get_offset(int64_t utc)
{
	time_t seconds = time_floor(utc, SECOND) / SECOND;
	struct tm local;

	return has_rules && localtime_r(&seconds, &local) ? local.tm_gmtoff * SECOND : fixed_offset;
}

enum local_time zone_to_utc(int64_t local, int64_t *utc)
{
	int64_t before = zone_get_offset(local - DAY), after = zone_get_offset(local + DAY);

	*utc = local - before;
	if (before == after)
		return LOCAL_UNIQUE;
	bool fits_before = zone_get_offset(local - before) == before;
	bool fits_after = zone_get_offset(local - after) == after;
	if (fits_before == fits_after)
		return fits_before ? LOCAL_REPEATED : LOCAL_SKIPPED;
	if (fits_after)
		*utc = local - after;
	return LOCAL_UNIQUE;
}

int64_t zone_get_earliest_local(int64_t utc)
{
	int64_t now = zone_get_offset(utc), later = zone_get_offset(utc + DAY);
	int64_t unchanged = utc, changed = utc + DAY;

	if (later >= now)
		return utc + now;
	/* The clocks are about to go back: find when. */
	while (changed - unchanged > 1) {
		int64_t middle = unchanged + (changed - unchanged) / 2;

		*(zone_get_offset(middle) == now ? &unchanged : &changed) = middle;
	}
	return changed + later < utc + now ? changed + later : utc + now;
}
