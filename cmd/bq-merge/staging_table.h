/* The receipt of a table that --from names. */
#pragma once
#include "bigquery/batch.h"

/* Its manifest if it has one, else a receipt made up for a table that another program loaded. Gives
 * the table's location, to free. Returns NULL on failure. */
struct receipt *staging_table_read_receipt(struct bq *bq, const char *from, char **location,
					   struct error *err);
/* Fails with ERR_CONFLICT unless the batch's named staging still has the batch's manifest. */
MUST_CHECK int staging_table_check_manifest(struct bq *bq, const struct bq_batch *batch,
					    struct error *err);
