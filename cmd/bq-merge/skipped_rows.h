/* A merge skips a row that a later snapshot has written. That is right after an overlapping run,
 * but loses the update if the source's clock has been set back, and the two look alike. */
#pragma once
#include "statement.h"

/* Fails if the merge would skip a changed row that no later run is sure to send again. Runs a query
 * only if the table has a snapshot later than the batch's. */
MUST_CHECK int check_skipped_rows(const struct bq_commit *commit, const struct merge *m,
				  struct error *err);
