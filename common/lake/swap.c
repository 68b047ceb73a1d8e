#include "lake/swap.h"

#include "base/memory.h"
#include "lake/link_swap.h"
#include "stream/chunks.h"

#define NON_ATOMIC_HINT "--allow-non-atomic accepts that queries show wrong rows during this commit"

struct target_search {
	const struct lake_request *request;
	struct staged_files *staged;
	const json_t *retried_commits;
	size_t root_length;
};

static int record_target(void *context, const struct store_entry *entry, struct error *err)
{
	const struct target_search *search = context;
	const struct lake_request *request = search->request;
	struct staged_files *staged = search->staged;
	const char *name = entry->key + search->root_length;
	size_t length = partition_get_path_length(name);
	struct commit_id commit_id;

	(void)err;
	if (!store_is_data_path(name) || !commit_id_parse(&commit_id, name) ||
	    commit_id.table_id != staged->commit_id.table_id ||
	    strcmp(strchrnul(basename(name), '.'), chunks_get_extension(request->header->format)) !=
		    0)
		return 0;
	if (request->mode == LAKE_APPEND &&
	    !json_array_has(search->retried_commits, commit_id.text))
		return 0;
	if (!json_object_getn(staged->overwrite_targets, name, length))
		json_object_setn_new(staged->overwrite_targets, name, length, json_string(name));
	return 0;
}

int swap_list_targets(struct staged_files *staged, const struct lake_table *table,
		      const struct lake_request *request, const json_t *retried_commits,
		      struct error *err)
{
	struct target_search search = {request, staged, retried_commits, strlen(table->root)};

	if (!table->metadata.schema.exists)
		return 0;
	return lake_table_list_shard(table, record_target, &search, err);
}

static bool overwrites_partition(const struct staged_files *staged, const char *partition_path)
{
	const char *name =
		json_string_value(json_object_get(staged->overwrite_targets, partition_path));

	return name && staged_files_has_overwrite(staged, name);
}

static bool has_concurrent_commit(const struct lake_table *table)
{
	return strcmp(table->metadata.last_commit ?: "", table->initial_commit) != 0;
}

static int check_partition(const struct lake_table *table, const struct staged_files *staged,
			   const char *partition_path, json_int_t old_count, bool uses_links,
			   struct error *err)
{
	json_int_t new_count =
		json_integer_value(json_object_get(staged->partitions, partition_path));

	if ((old_count == 1 || uses_links) &&
	    (new_count == 0 || (new_count == 1 && overwrites_partition(staged, partition_path))))
		return 0;
	if (new_count && !overwrites_partition(staged, partition_path) &&
	    has_concurrent_commit(table)) {
		error_set(err, ERR_CONFLICT, "another run has written '%s%s' first",
			  table->location, partition_path);
		return error_add_hint(err, "this run has changed nothing: run it again");
	}
	const char *label = *partition_path ? partition_path : "the table";
	if (new_count > 1) {
		error_set(err, ERR_FAILED,
			  "cannot swap %s atomically: the new rows take %lld files", label,
			  (long long)new_count);
		error_add_hint(err, "make smaller partitions, or free disk space in $TMPDIR");
		return error_add_hint(err, NON_ATOMIC_HINT);
	}
	error_set(
		err, ERR_FAILED,
		"cannot swap %s atomically: that needs a single old file from lake-put, and the file count is %lld",
		label, (long long)old_count);
	err->reason = REASON_NEEDS_RESYNC;
	return error_add_hint(err, NON_ATOMIC_HINT "; give it once, and later swaps are atomic");
}

static bool should_use_links(const struct lake_table *table, const struct lake_request *request,
			     const struct staged_files *staged, const struct deletions *deletions)
{
	bool has_several_files = deletions->file_count > json_object_size(deletions->file_counts);

	return has_several_files && !deletions->has_unlinkable_file &&
	       request->mode != LAKE_APPEND &&
	       (request->dry_run || link_swap_is_supported(table, staged->commit_id.text));
}

static int add_link_step(void *plan, const struct commit_step *step, struct error *err)
{
	const struct commit_step link = {
		.kind = STEP_LINK, .name = step->name, .unique_name = step->unique_name};

	return step->kind == STEP_REMOVE || step->unique_name
		       ? commit_plan_add_step(plan, &link, err)
		       : 0;
}

int swap_plan_atomic(struct commit_plan *plan, const struct lake_table *table,
		     const struct lake_request *request, const struct staged_files *staged,
		     const struct deletions *deletions, struct error *err)
{
	bool uses_links = should_use_links(table, request, staged, deletions);
	struct commit_plan links = {0};
	const char *partition_path;
	json_t *old_count;
	int rc = 0;

	json_object_foreach(deletions->file_counts, partition_path, old_count)
		if (check_partition(table, staged, partition_path, json_integer_value(old_count),
				    uses_links, err) < 0)
			return -1;
	if (uses_links &&
	    (commit_plan_visit_steps(plan, STEP_PUBLISH, 1, add_link_step, &links, err) < 0 ||
	     commit_plan_visit_steps(plan, STEP_REMOVE, 1, add_link_step, &links, err) < 0 ||
	     commit_plan_add_all(plan, &links, err) < 0))
		rc = -1;
	commit_plan_release(&links);
	return rc;
}

int swap_check_schema(const struct lake_table *table, const struct lake_request *request,
		      uint64_t old_file_count, struct error *err)
{
	const struct table_schema *schema = &table->metadata.schema;
	bool may_have_catalog = lake_table_may_have_catalog(table);

	if (request->mode != LAKE_REPLACE || !request->requires_atomic_swap ||
	    request->header->empty)
		return 0;
	if (old_file_count && table_schema_check_partitioning(schema, request->header, err) < 0) {
		error_wrap(err, "cannot swap the table atomically");
		return error_add_hint(
			err, "write to a new location; or " NON_ATOMIC_HINT "%s",
			may_have_catalog
				? "; a Glue table must then be dropped and registered again"
				: "");
	}
	if ((may_have_catalog || old_file_count > 1) &&
	    table_schema_check_stored_types(schema, request->header, err) < 0) {
		error_wrap(err, "cannot change a type in all files%s atomically",
			   may_have_catalog ? " and the catalog" : "");
		return error_add_hint(
			err, "or write to a new location; or give --allow-non-atomic once, and "
			     "queries may fail until this run and glue-register have finished");
	}
	return 0;
}
