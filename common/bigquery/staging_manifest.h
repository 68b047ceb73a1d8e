/* Named staging, for tasks that share no pipe or file. One statement replaces the table with a
 * whole batch and puts the batch's receipt, the manifest, in its description. */
#pragma once
#include "bigquery/batch.h"
#include "bigquery/table.h"

/* Fails if a table of that name exists and is not named staging, and so must not be replaced. */
MUST_CHECK int bq_manifest_check_table_name(struct bq *bq, const struct bq_table_name *name,
					    struct error *err);
/* Publishes the batch as `name`, to expire after `lifetime`. Gives the receipt for that table. */
struct receipt *bq_manifest_publish(struct bq *bq, const struct bq_batch *batch,
				    const struct bq_table_name *name, int64_t lifetime,
				    struct error *err);
bool bq_table_has_manifest(const struct bq_table *table);
/* The receipt in named staging, once its count of rows is verified. NULL on failure. */
struct receipt *bq_manifest_read(const struct bq_table *table, const struct bq_table_name *name,
				 struct error *err);
