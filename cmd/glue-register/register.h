/* One run: from a receipt or a scan to the catalog, or to DDL. */
#pragma once
#include "aws/glue.h"
#include "bucket.h"
#include "dataset.h"
#include "partition_path.h"

struct glue_register_options {
	const char *name, *scan, *since, *timezone, *schema, *region, *iam_role;
	struct list types;
	int dialect;
	bool projection, allow_lossy, dry_run;
};

struct register_command {
	const struct glue_register_options *options;
	char *database;
	const char *table_name;
	char since[TIME_DIGITS + 1]; /* "" without --since */
	bool dry_run;
	struct receipt *receipt;
	struct dataset d;
	struct location_reader bucket;
	struct glue glue;
};

/* Makes the catalog show the dataset, and says how in the receipt. */
MUST_CHECK int register_dataset(struct register_command *command, struct error *err);
MUST_CHECK int register_print_ddl(struct register_command *command, struct error *err);
