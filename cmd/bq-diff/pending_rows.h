/* Which of the source's rows a sync has yet to reach, by its saved state. */
#pragma once
#include "diff/match.h"
#include "options.h"
#include "protocol/cursor_value.h"
#include "protocol/schema.h"
#include "stream/row.h"

/* Starts as {0}, and then no row is pending. */
struct pending_filter {
	bool is_known, includes_all_rows;
	bool includes_position;
	size_t index; /* of the cursor */
	enum type_kind kind;
	cursor_value position;
};

/* Reads any --state. Call it before scanning the target, which then has all that it claims. */
MUST_CHECK int pending_filter_load(struct pending_filter *p, const struct bq_diff_options *options,
				   const struct schema *schema, const char *table_name,
				   struct error *err);
/* If the difference on this row is left for the sync to repair, counts it as pending instead. */
bool pending_filter_reclassify(const struct pending_filter *p, uint64_t counts[DIFF_KIND_COUNT],
			       enum diff_kind kind, struct field line);
