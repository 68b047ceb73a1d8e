#pragma once
#include "base/list.h"
#include "extract/column_mapping.h"

struct extract_options {
	const char *url;
	const char *table, *query, *select, *where;
	const char *shard_id; /* --source-id */
	bool only;
	const char *cursor, *state, *since;
	int64_t lookback; /* negative unless given */
	bool settled;
	int max_rows, jobs;
	const char *timezone;
	struct column_options columns;
	struct db_options db;
	bool dry_run;
};
