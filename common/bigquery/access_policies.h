/* The controls that hide part of a table from those who can read its dataset. */
#pragma once
#include "bigquery/table.h"

#define LIST_POLICIES "bigquery.rowAccessPolicies.list, which roles/bigquery.dataOwner has"

/* Whether any column, or member of one, has a policy tag, a governance tag or a data policy. */
bool bq_fields_have_access_policies(const json_t *fields);
/* Returns 1 if those or row access policies protect the table, else 0, or -1. An editor may not
 * list row policies, and gets ERR_FAILED. */
MUST_CHECK int bq_table_has_access_policies(struct bq *bq, const struct bq_table_name *name,
					    const struct bq_table *table, struct error *err);
/* The same, but for an account that may not list row policies it infers them from the statistics of
 * a query. With `bq->dry_run` it runs no job, so an empty table gives 0. */
MUST_CHECK int bq_table_infer_access_policies(struct bq *bq, const struct bq_table_name *name,
					      const struct bq_table *table, struct error *err);
