/* Transaction ids as a cursor, in a database whose rows record the id of their writer. */
#pragma once
#include "base/buf.h"
#include "db/catalog.h"

struct db_xmin_ops {
	/* Sets `*ids`, to free even on failure, to the ascending object ids of `table` and its
	 * partitions. */
	int (*list_table_ids)(struct db *db, const struct db_table *table, int64_t **ids,
			      size_t *count, struct error *err);
	/* Sets `*timeline`, to free, to the cluster's identifier and timeline, if they are
	 * readable. */
	int (*get_timeline)(struct db *db, char **timeline, struct error *err);
	/* Every transaction below `*xmin` has ended, and none from `*xmax` on has. */
	int (*get_snapshot_range)(struct db *db, int64_t *xmin, int64_t *xmax, struct error *err);
	/* Appends the condition on rows written by `first_id` or later, or stored in one of the
	 * comma-separated `table_ids`. Appends nothing if every row must be read. */
	void (*add_filter)(struct buf *sql, int64_t first_id, int64_t xmax, const char *table_ids);
};
