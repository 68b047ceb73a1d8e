/* The name of a BigQuery table. */
#pragma once
#include "base/json.h"

#define BQ_NAME_BYTES 1024

/* A plain value, which needs no freeing. */
struct bq_table_name {
	char project[256]; /* "" if the text named none */
	char dataset[BQ_NAME_BYTES + 1];
	char table[BQ_NAME_BYTES + 1];
	char partition[24];			/* what followed '$', or "" */
	char text[256 + 2 * BQ_NAME_BYTES + 2]; /* project.dataset.table */
};

/* Reads project.dataset.table, project:dataset.table or dataset.table, then perhaps $PARTITION. */
MUST_CHECK int bq_name_parse(struct bq_table_name *name, const char *text, struct error *err);
/* A table in the same dataset, called as much of `name`'s table as fits, then `suffix`. */
void bq_name_make_sibling(struct bq_table_name *sibling, const struct bq_table_name *name,
			  const char *suffix);
/* The API's TableReference, with the partition if there is one. */
json_t *bq_name_to_json(const struct bq_table_name *name);
bool bq_name_shares_dataset(const struct bq_table_name *a, const struct bq_table_name *b);
