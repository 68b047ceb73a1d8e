/* Bringing a table's partitions in line with a dataset's. */
#pragma once
#include "aws/glue.h"
#include "bucket.h"
#include "dataset.h"

/* Set the first group; the rest starts as 0. */
struct partition_registration {
	struct glue *glue;
	struct location_reader *bucket;
	const struct dataset *d;
	const json_t *table;
	bool is_new;	 /* the table, so it has no partitions */
	bool is_partial; /* the scan, which --since limited */
	bool dry_run;

	size_t added, updated, removed;
};

MUST_CHECK int partitions_register(struct partition_registration *r, struct error *err);
