/* One table in the Glue Data Catalog. Definitions are the API's own JSON, so that whatever we do
 * not know of survives. Messages are for the caller to wrap. */
#pragma once
#include "aws/json_service.h"

struct glue {
	struct json_service service;
	const char *database, *table;
};

/* Borrows the names. A NULL `region` is the user's own. Release `glue` after a failure too. */
MUST_CHECK int glue_open(struct glue *glue, const char *database, const char *table,
			 const char *region, struct error *err);
void glue_release(struct glue *glue);

/* Returns 1 with `table` to decref, 0 if it or its database does not exist, or -1. */
MUST_CHECK int glue_get_table(struct glue *glue, json_t **table, struct error *err);
/* Creates the database too if need be. ERR_CONFLICT if the table exists. */
MUST_CHECK int glue_create_table(struct glue *glue, json_t *table, struct error *err);
/* Takes what glue_get_table() gave, changed. ERR_CONFLICT if someone else has changed it since. */
MUST_CHECK int glue_update_table(struct glue *glue, json_t *table, struct error *err);

/* Returns -1 to stop. */
typedef int glue_visitor(void *context, json_t *partition, struct error *err);

/* Visits every partition, or for `first_page_only` the first page that has any, without columns. */
MUST_CHECK int glue_list_partitions(struct glue *glue, bool first_page_only, glue_visitor *visit,
				    void *context, struct error *err);
/* Visits those of the `requested` that exist. Each is an object with "Values". */
MUST_CHECK int glue_get_partitions(struct glue *glue, const json_t *requested, glue_visitor *visit,
				   void *context, struct error *err);

enum glue_change { GLUE_CREATE, GLUE_UPDATE, GLUE_DELETE };

/* Changes any number of partitions, in batches, and checks the result of each. One that cannot be
 * created because it exists, or deleted because it does not, is no failure: its {"Values"} is
 * added to `unchanged`. */
MUST_CHECK int glue_change_partitions(struct glue *glue, enum glue_change change,
				      const json_t *partitions, json_t *unchanged,
				      struct error *err);
