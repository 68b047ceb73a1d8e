/* --inspect: describe every table in JSON, for a program that decides what to sync. */
#pragma once
#include "discover.h"

struct inspect_request {
	const struct table_list *saved; /* from --from, or NULL for the database's tables */
	struct globs *globs;
	const struct list *views;
	int64_t large_row_count;
};

/* Appends one line to `out` for each table. */
MUST_CHECK int inspect_tables(struct buf *out, struct db *db, const struct inspect_request *request,
			      struct error *err);
