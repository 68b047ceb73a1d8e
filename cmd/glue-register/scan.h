/* Finding partitions by listing directories, level by level. The deepest are never listed. */
#pragma once
#include "bucket.h"
#include "dataset.h"

/* Names the dataset's keys after the levels of directories that its location has. */
MUST_CHECK int scan_keys(struct dataset *d, struct location_reader *bucket, struct error *err);
/* Finds the dataset's partitions anew. With `since`, the digits of a time, it leaves out the
 * directories that end before then. */
MUST_CHECK int scan_partitions(struct dataset *d, struct location_reader *bucket, const char *since,
			       struct error *err);
