/* How a table is partitioned and clustered. A `table` here is the API's resource, or a part. */
#pragma once
#include "bigquery/field.h"

#define INGESTION_TIME "_PARTITIONTIME"

/* Reads COL[:hour|day|month|year] or COL:START:END:INTERVAL into `table`. */
MUST_CHECK int bq_partitioning_parse(json_t *table, const char *partition_by, struct error *err);
/* The partitioning column, INGESTION_TIME, or NULL if there are no partitions. */
const char *bq_partitioning_get_column(const json_t *table);
/* The type of that column. */
const char *bq_partitioning_get_type_name(const json_t *table);
/* Fails unless `existing` is partitioned as `requested` is, or `requested` says nothing of it. */
MUST_CHECK int bq_partitioning_check_match(const json_t *existing, const json_t *requested,
					   struct error *err);
/* Fails unless the schema of `table` has its partitioning column, with a type that suits. */
MUST_CHECK int bq_partitioning_check_column(const json_t *table, struct error *err);
/* Removes the clustering columns that the schema lacks, or has with a type that cannot cluster. */
void bq_clustering_remove_invalid_columns(json_t *table);
/* For a new table, with its schema: checks the columns named, and clusters by `key` by default. */
MUST_CHECK int bq_partitioning_apply_defaults(json_t *table, const json_t *key, struct error *err);
/* Keeps a new table's clustering columns from inheriting the dataset's default collation, since
 * BigQuery cannot cluster by a collated column. */
void bq_clustering_disable_default_collation(json_t *table);

/* Appends an expression that is the same for all of a partition's values of `value`. */
void bq_partitioning_add_bucket(struct buf *sql, const json_t *table, const char *value);
/* Appends a test that every row passes, and that satisfies requirePartitionFilter. */
void bq_partitioning_add_match_all(struct buf *sql, const json_t *table, const char *row);
/* Appends a test for the rows of the partition that a decorator names, if it names one. */
MUST_CHECK int bq_partitioning_add_predicate(struct buf *sql, const json_t *table, const char *row,
					     const char *partition, struct error *err);
