/* A directory of data files and its metadata. A run commits by replacing the metadata, which then
 * names the run's plan; the plan is deleted once it has been applied. */
#pragma once
#include "lake/commit_plan.h"
#include "lake/table_metadata.h"

#define PLAN_SUFFIX ".plan"

/* Starts as {0}. */
struct lake_table {
	struct store *store;
	char *root;	/* of the keys: "", or a prefix that ends with '/' */
	char *location; /* the same as a URL */
	char *staging_prefix;
	const char *shard_id; /* of the run, or NULL; borrowed */
	char *shard_path;     /* below the root; "" without a shard */
	int jobs;
	struct table_metadata metadata; /* as last read or written */
	char *version;
	/* The last commit and the sync entries when the run began, to detect concurrent commits. */
	char *initial_commit;
	json_t *initial_syncs;
	/* The last commit's plan, if uploads that it was to publish are missing. */
	struct commit_plan incomplete_commit;
};

MUST_CHECK int lake_table_open(struct lake_table *table, const char *url, struct error *err);
/* Call it before the functions below. Borrows `header`. */
MUST_CHECK int lake_table_select_shard(struct lake_table *table, const struct header *header,
				       struct error *err);
/* Lists the shard's directory, or all of an unsharded table. */
MUST_CHECK int lake_table_list_shard(const struct lake_table *table, store_visitor *visit,
				     void *context, struct error *err);
MUST_CHECK int lake_table_read_metadata(struct lake_table *table, struct error *err);
/* Writes empty metadata unless the table exists. */
MUST_CHECK int lake_table_create(struct lake_table *table, struct error *err);
/* Stores `plan`, then replaces the metadata by `next`. ERR_CONFLICT if it has changed. */
MUST_CHECK int lake_table_commit(struct lake_table *table, const struct table_metadata *next,
				 const struct commit_plan *plan, struct error *err);
/* Only a table in S3 can be in a catalog, which a later stage changes. */
bool lake_table_may_have_catalog(const struct lake_table *table);
/* The key of a name below the root, to free. */
char *lake_table_get_key(const struct lake_table *table, const char *name);
/* The key of a commit's plan, to free; NULL unless `commit` is a commit id. */
char *lake_table_get_plan_key(const struct lake_table *table, const char *commit);
void lake_table_close(struct lake_table *table);
