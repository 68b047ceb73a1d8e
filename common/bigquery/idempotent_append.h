/* Appending each row of a finalized stream exactly once. The commit log holds, for each source, the
 * position that was committed with its rows; the state may be behind that. */
#pragma once
#include "bigquery/commit.h"

/* Adds the stream's position to the commit's entries. For an append, also adds to `filter` an
 * " AND ..." on NEW_ROW if the target has some of the rows already. */
MUST_CHECK int bq_idempotent_append_configure(const struct header *header, struct bq_commit *commit,
					      struct buf *filter, struct error *err);
