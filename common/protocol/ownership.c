#include "protocol/ownership.h"

#include "protocol/schema.h"

#include <string.h>

int ownership_validate_request(struct ownership_request request, struct error *err)
{
	if (!request.owner)
		return request.adopt ? error_set(err, ERR_USAGE, "--adopt needs --owner") : 0;
	size_t length = strspn(request.owner, "abcdefghijklmnopqrstuvwxyz0123456789_-");
	if (length && length <= OWNER_MAX_LENGTH && !request.owner[length])
		return 0;
	return error_set(err, ERR_USAGE,
			 "--owner takes 1 to %d characters of a-z, 0-9, '_' and '-', not '%s'",
			 OWNER_MAX_LENGTH, request.owner);
}

int ownership_check(struct ownership_request request, struct table_ownership table,
		    struct error *err)
{
	if (!request.owner || (table.owner && strcmp(table.owner, request.owner) == 0))
		return 0;
	if (!table.exists || request.adopt ||
	    (!table.owner && (table.is_written_by_diffsync || table.is_empty)))
		return 1;
	if (table.owner)
		error_set(err, ERR_FAILED, "the table belongs to owner '%s', not to '%s'",
			  table.owner, request.owner);
	else
		error_set(err, ERR_FAILED,
			  "the table exists, and diffsync has no record of writing it");
	err->reason = REASON_NOT_OWNER;
	return error_add_hint(err, "name another table, or give --adopt to overwrite this one");
}

int ownership_check_sharding(const char *shard_id, bool table_has_source_id, struct error *err)
{
	if (table_has_source_id == (shard_id != NULL))
		return 0;
	if (shard_id)
		error_set(err, ERR_FAILED,
			  "the stream has --source-id '%s', but the table has no column '%s'",
			  shard_id, SOURCE_ID_COLUMN);
	else
		error_set(err, ERR_FAILED,
			  "the table has the column '%s', but the stream has no --source-id",
			  SOURCE_ID_COLUMN);
	err->reason = REASON_NEEDS_RESYNC;
	return error_add_hint(err,
			      "use --source-id as the earlier runs did, or name another table");
}
