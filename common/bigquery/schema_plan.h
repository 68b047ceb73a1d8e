/* What a table's schema must become to take a batch. Planning sends no request. */
#pragma once
#include "bigquery/batch.h"

/* Starts as {0}. */
struct bq_schema_plan {
	json_t *table;			   /* the resource as it will be */
	json_t *fields;			   /* of `table` */
	struct bq_field_index field_index; /* of `fields` */
	/* Widenings come first, and need DDL; all other changes make one patch of the schema. */
	json_t *widenings; /* column names and their new types */
	json_t *added;	   /* an object whose keys are the names of the new columns */
	bool needs_patch;
	/* Columns are retyped or dropped. The commit job then writes `fields` along with the rows,
	 * instead of the widenings and the patch. */
	bool rewrites_schema;
	unsigned needs; /* of all casts together: see enum cast_need */
};

/* `existing` is NULL for a new table. A cast in the set `permitted` is accepted; any other that is
 * not exact fails, with a hint. Replaces what `plan` held. */
MUST_CHECK int bq_schema_plan_build(struct bq_schema_plan *plan, const json_t *existing,
				    const struct bq_batch *batch,
				    const struct bq_settings *settings, unsigned permitted,
				    struct error *err);
void bq_schema_plan_release(struct bq_schema_plan *plan);
/* Whether a copy of staging with the planned columns would give the target what the projection
 * would, but for a NULL row version. */
bool bq_schema_plan_can_copy(const struct bq_schema_plan *plan, const struct bq_batch *batch);
/* Notes each column's type on both sides, and what is to change. For --dry-run. */
void bq_schema_plan_log(const struct bq_schema_plan *plan, const struct bq_batch *batch);
