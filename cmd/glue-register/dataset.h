/* Files on S3 that are to be a table, as a receipt or a scan describes them. */
#pragma once
#include "base/list.h"
#include "protocol/receipt.h"

/* Start it with dataset_init(). A partition is {"Values": [...], "directory": "dt=2024-01-31/"}.
 */
struct dataset {
	char *location;		/* "s3://bucket/prefix/" */
	const char *shard_path; /* the directory that the receipt covers, or NULL; borrowed */
	bool is_parquet, is_gzip;
	bool is_scanned;
	bool replaces_partitions, replaces_table;
	/* Every file is from this run, so the table's types must follow the files'. */
	bool replaces_all_files;
	int64_t snapshot; /* of the receipt, or 0 */
	struct schema schema;
	bool has_given_schema; /* from --schema, so the files may not agree with it */
	json_t *members;       /* then, by column, the member that records were seen to have */
	json_t *types;	       /* of --type, by column in lower case */
	struct list keys;
	json_t *partitions;	/* that hold data */
	size_t rewritten_count; /* how many of the first of them hold only this run's files */
	json_t *emptied_partitions;
};

MUST_CHECK int dataset_init(struct dataset *d, const char *url, struct error *err);
MUST_CHECK int dataset_from_receipt(struct dataset *d, const struct receipt *receipt,
				    struct error *err);
/* Adds the partition in `directory` to `list`. */
MUST_CHECK int dataset_add_directory(const struct dataset *d, json_t *list, const char *directory,
				     struct error *err);
/* The value that the partition at `index` of a list has for its `key`th key, or "". */
const char *partition_get_value(const json_t *partitions, size_t index, size_t key);
const char *partition_get_directory(const json_t *partitions, size_t index);
/* The directory that `url` names inside the location, with a final slash, to free; else NULL. */
char *dataset_get_relative_directory(const struct dataset *d, const char *url);
/* Whether `url` names that directory of the location. "" is the location itself. */
bool dataset_is_at(const struct dataset *d, const char *directory, const char *url);
void dataset_release(struct dataset *d);
