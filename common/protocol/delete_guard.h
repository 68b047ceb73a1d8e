/* The limit on the rows that one run may remove: --max-delete and --min-guarded-rows. */
#pragma once
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define MIN_GUARDED_ROWS_HELP "exempt a table with fewer rows from --max-delete (0)"

/* {0} allows every delete. */
struct delete_guard {
	const char *max_delete; /* as typed, and not owned; NULL if the guard is off */
	double limit;		/* in rows or per cent */
	bool is_percentage;
	uint64_t min_guarded_rows;
};

/* `max_delete` is "N" or "N%", or NULL for no limit. Fails with ERR_USAGE. */
MUST_CHECK int delete_guard_parse(struct delete_guard *guard, const char *max_delete,
				  uint64_t min_guarded_rows, struct error *err);
/* Fails with REASON_MAX_DELETE if `delete_count` of the target's `row_count` rows is too many. */
MUST_CHECK int delete_guard_check(const struct delete_guard *guard, uint64_t delete_count,
				  uint64_t row_count, struct error *err);
/* The same for a replace, whose loss is estimated as the decrease in the row count. */
MUST_CHECK int delete_guard_check_replace(const struct delete_guard *guard, uint64_t old_row_count,
					  uint64_t new_row_count, struct error *err);
