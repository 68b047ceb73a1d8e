/* The column hashes of protocol/redaction.h, in a table's labels. */
#pragma once
#include "bigquery/batch.h"
#include "bigquery/table.h"

/* Fails if the batch shows a column that is hidden from the table, which may be NULL. Otherwise
 * sets `labels` to a patch that records what the batch hides and reveals, or to NULL. */
MUST_CHECK int bq_redaction_plan_labels(const struct bq_table *table, const struct bq_batch *batch,
					const struct bq_settings *settings, json_t **labels,
					struct error *err);
