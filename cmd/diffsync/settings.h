/* What the command line and the config file say about the run as a whole. */
#pragma once
#include "base/list.h"

#include <stdint.h>

enum sync_action { ACTION_SYNC, ACTION_CHECK, ACTION_REPAIR, ACTION_RESYNC };
enum chunk_format_choice { FORMAT_NDJSON, FORMAT_PARQUET };

#define RECONCILE_NEVER (-1)

struct sync_settings {
	const char *destination;
	const char *state_prefix; /* to put before a file's name; NULL without --state */
	const char *table_list, *glue_database, *metrics_path, *source_id, *target_prefix;
	struct list includes, excludes; /* globs */
	enum sync_action action;
	int format; /* enum chunk_format_choice */
	int jobs, max_rows;
	int64_t reconcile_interval;
	bool is_lake, append, adopt, print, dry_run;
	bool has_url_argument;
	struct list arguments; /* less the globs and the action: the start of a remedy */
};

static inline bool settings_allow_writes(const struct sync_settings *settings)
{
	return !settings->print && !settings->dry_run;
}
