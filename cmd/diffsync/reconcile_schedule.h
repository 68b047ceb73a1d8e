/* When a table with a cursor was last reconciled: a state of its own, TARGET.reconciled, whose
 * value is in seconds since 1970. A run claims a due reconciliation there, so that only one starts
 * it. */
#pragma once
#include "base/error.h"
#include "settings.h"

/* A reconciliation is due a little early, or a daily job that starts a second sooner skips a day.
 */
bool reconcile_is_due(int64_t last_time, int64_t interval);

/* Returns 1 if this run is to reconcile, and then holds the claim; else 0, or -1. A table's first
 * sync counts as a reconciliation, unless `is_forced`. */
MUST_CHECK int reconcile_claim(const struct sync_settings *settings, const char *target,
			       int64_t interval, bool is_forced, struct error *err);
/* Gives up the claim. With a `started` time other than 0, records that reconciliation. */
MUST_CHECK int reconcile_finish(const struct sync_settings *settings, const char *target,
				int64_t started, struct error *err);
