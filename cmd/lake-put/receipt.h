/* The receipt, and the manifest for Redshift's COPY. */
#pragma once
#include "lake/commit.h"

/* Rejects a manifest URL that is a directory, or that queries of the table would read. */
MUST_CHECK int manifest_check_url(const char *url, const char *table_location, struct error *err);
/* Writes to the path of `store`. */
MUST_CHECK int manifest_write(struct store *store, const char *table_location,
			      const struct lake_commit *commit, struct error *err);
/* `manifest_url` may be NULL. */
MUST_CHECK int write_lake_receipt(const struct lake_request *request,
				  const struct staged_files *staged,
				  const struct lake_commit *commit, const struct lake_table *table,
				  const char *manifest_url, struct error *err);
