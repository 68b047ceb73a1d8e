/* Finding the partitions that a merge must read. BigQuery prunes only by constants. */
#pragma once
#include "statement.h"

/* Appends a test on OLD_ROW for the partitions in which the batch's keys are now, and those to
 * which they go. The target must be partitioned. */
MUST_CHECK int partition_filter_add(struct buf *filter, struct bq *bq, const struct merge *m,
				    struct error *err);
