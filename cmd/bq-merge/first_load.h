/* A first load in batches. Merging each into the growing table would bill for the table each time,
 * so a batch whose keys the target cannot have is appended. */
#pragma once
#include "bigquery/commit.h"

/* Whether the target holds the earlier batches and nothing else, and has not rejected the append.
 */
bool first_load_only_inserts(const struct bq_commit *commit);
/* The job that appends the batch. */
json_t *first_load_configure(struct bq_commit *commit);
