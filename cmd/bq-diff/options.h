#pragma once
#include "bigquery/settings.h"
#include "protocol/delete_guard.h"

struct bq_diff_options {
	struct bq_options shared;
	const char *table, *target_where, *max_delete, *state, *cursor, *soft_delete;
	struct list ignore;
	uint64_t max_temp;
	struct delete_guard delete_guard;
	int jobs, samples, min_guarded_rows;
	bool check, add_columns, withhold_deletes;
};
