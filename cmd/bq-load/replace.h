/* The checks and steps that only --mode replace needs. */
#pragma once
#include "load.h"

/* Fails if the replace would remove more rows than --max-delete allows. */
MUST_CHECK int replace_check_row_loss(struct load *load, struct error *err);
/* For a plan that rewrites the schema: if that would lose access policies or the rows of other
 * shards, plans again with the table's existing columns. */
MUST_CHECK int replace_plan_fallback(struct load *load, struct error *err);
/* The job that replaces the schema along with the rows, or NULL. */
json_t *replace_configure_rewrite(struct load *load, struct error *err);
/* After that job, whose result has only names and types. A failure is only logged. */
void replace_restore_attributes(struct load *load);
