#include "lake/owner.h"

struct data_file_search {
	size_t root_length;
	bool is_found;
};

static int stop_at_data_file(void *context, const struct store_entry *entry, struct error *err)
{
	struct data_file_search *search = context;

	search->is_found = store_is_data_path(entry->key + search->root_length);
	return search->is_found ? error_set(err, ERR_FAILED, "found a data file") : 0;
}

/* Returns 1, 0 or -1. */
static int has_data_file(const struct lake_table *table, struct error *err)
{
	struct data_file_search search = {.root_length = strlen(table->root)};
	int rc = store_list(table->store, table->root, stop_at_data_file, &search, err);

	if (!search.is_found)
		return rc;
	error_clear(err);
	return 1;
}

int lake_check_owner(const struct lake_table *table, struct ownership_request request,
		     struct error *err)
{
	/* A run that fails before its commit also leaves metadata, which therefore proves nothing.
	 */
	bool has_commit = table->metadata.last_commit != NULL;

	if (!request.owner)
		return 0;
	int exists = has_commit ? 1 : has_data_file(table, err);
	if (exists < 0)
		return -1;
	return ownership_check(request,
			       (struct table_ownership){.exists = exists,
							.is_written_by_diffsync = has_commit,
							.owner = table->metadata.owner},
			       err);
}

bool lake_is_adoption(const struct lake_table *table, struct ownership_request request)
{
	const char *owner = table->metadata.owner;

	return request.adopt &&
	       (owner ? strcmp(owner, request.owner) != 0 : !table->metadata.last_commit);
}
