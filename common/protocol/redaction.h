/* A target remembers the columns that --exclude, --mask and --select have kept from it, so that a
 * run which lacks those options cannot upload them. Each is identified by a hash that fits in
 * a label. Hashes come in JSON arrays, any of which may be NULL. */
#pragma once
#include "base/json.h"

#define COLUMN_HASH_LENGTH 8
/* Of the --reveal option. */
#define REVEAL_HELP "accept columns that earlier runs excluded, masked or did not select"

/* The members of a begin marker that have these names. Borrowed. */
struct redactions {
	const json_t *redacted, *omitted, *renamed;
};

void redaction_add_column(json_t **hashes, const char *column);
bool redaction_has_column(const json_t *hashes, const char *column);
/* The hashes that a target is to have, to free: its own, less the columns whose names are in
 * `revealed`, and then the stream's. */
json_t *redaction_merge(const json_t *target_hashes, struct redactions stream,
			const json_t *revealed);
/* Fails if the stream shows a column that is to stay redacted. `columns` are objects with a "name",
 * or NULL where they are unknown. */
MUST_CHECK int redaction_check_columns(const json_t *merged, struct redactions stream,
				       const json_t *columns, struct error *err);
