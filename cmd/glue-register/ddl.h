/* SQL for Athena, Spectrum and Redshift, in place of calls to Glue. */
#pragma once
#include "dataset.h"

enum dialect { DDL_NONE = -1, DDL_ATHENA, DDL_SPECTRUM, DDL_REDSHIFT };
#define DIALECTS "athena|spectrum|redshift"

struct ddl_request {
	enum dialect dialect;
	const char *database;
	const json_t *table;
	const struct dataset *d;
	const char *iam_role; /* NULL for the cluster's default */
	const char *region;   /* of the catalog, or NULL */
	const char *manifest; /* its URL, or NULL */
};

/* Appends the statements that make the table, and add its partitions or copy its files. */
MUST_CHECK int ddl_add_statements(struct buf *sql, const struct ddl_request *request,
				  struct error *err);
