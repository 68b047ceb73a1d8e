/* Which pipeline may write to a table: the rule behind --owner and --adopt, and behind the
 * separation of sharded and unsharded tables. Every destination applies it before it writes. */
#pragma once
#include "base/error.h"

#include <stdbool.h>

#define OWNER_MAX_LENGTH 63 /* that of a BigQuery label's value */
#define OWNER_HELP "refuse a table that belongs to another owner"
#define ADOPT_HELP "with --owner, take over any existing table"

struct ownership_request {
	const char *owner; /* --owner, or NULL */
	bool adopt;
};

struct table_ownership {
	bool exists;
	bool is_written_by_diffsync;
	const char *owner; /* as recorded in the table, or NULL */
	bool is_empty;	   /* so it has no rows to lose */
};

/* Validates the two options; fails with ERR_USAGE. */
MUST_CHECK int ownership_validate_request(struct ownership_request request, struct error *err);
/* Returns 1 if the caller must record `request.owner` in the table, 0 if the recorded owner stays,
 * or -1 with REASON_NOT_OWNER. */
MUST_CHECK int ownership_check(struct ownership_request request, struct table_ownership table,
			       struct error *err);
/* For an existing table: fails with REASON_NEEDS_RESYNC unless the stream has a `shard_id` exactly
 * if the table has SOURCE_ID_COLUMN. */
MUST_CHECK int ownership_check_sharding(const char *shard_id, bool table_has_source_id,
					struct error *err);
