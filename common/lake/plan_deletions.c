#include "lake/plan_deletions.h"

#include "base/memory.h"
#include "base/text.h"

/* With more partitions than this, one listing of the table is cheaper. */
#define MAX_PARTITION_LISTINGS 50

struct deletion_planner {
	const struct lake_table *table;
	const struct lake_request *request;
	const struct staged_files *staged;
	struct earlier_commits earlier;
	struct deletions *deletions;
	struct commit_plan *plan;
	json_t *kept_partitions; /* the set of those that still have a file */
};

static bool is_replaced(const struct lake_request *request, const struct staged_files *staged,
			const char *name)
{
	if (request->mode != LAKE_REPLACE_PARTITIONS)
		return request->mode == LAKE_REPLACE;
	/* Queries also read the directories inside a partition's. */
	for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
		if (json_object_getn(staged->partitions, name, (size_t)(slash + 1 - name)))
			return true;
	return false;
}

/* Whether a symbolic link on the way puts the file outside the table. */
static bool is_outside_table(const struct lake_table *table, const char *name)
{
	if (!store_is_files(table->store))
		return false;
	char *directory = xasprintf("%s%.*s", table->root, (int)(basename(name) - name), name);
	char *real = realpath(directory, NULL), *found = xasprintf("%s/", real ?: "");
	bool is_inside = text_starts_with(found, table->root);

	free(found);
	free(real);
	free(directory);
	return !is_inside;
}

/* Returns 1 to delete the file, 0 to keep it, or -1. */
static int classify_external_file(const struct lake_table *table,
				  const struct lake_request *request, const char *name,
				  struct error *err)
{
	if (request->external_files == EXTERNAL_DELETE && is_outside_table(table, name)) {
		error_set(err, ERR_FAILED, "a link leads to '%s', which is outside the table",
			  name);
		return error_add_hint(err, "remove the link, or give --foreign keep");
	}
	if (request->external_files != EXTERNAL_REJECT)
		return request->external_files == EXTERNAL_DELETE;
	error_set(
		err, ERR_FAILED,
		"the table holds '%s', which lake-put did not write there, and which queries would "
		"read along with the new files",
		name);
	return error_add_hint(err, "check the URL; then give --foreign delete or --foreign keep");
}

/* The same for a file of an earlier attempt. Only an incomplete commit may be uncovered. */
static int classify_superseded_file(const struct lake_request *request, bool is_covered,
				    struct error *err)
{
	if (is_covered || request->allow_repeats)
		return is_covered;
	error_set(err, ERR_FAILED,
		  "the last commit lost some of its uploads, and this stream may lack rows that "
		  "were published");
	err->reason = REASON_NEEDS_RESYNC;
	return error_add_hint(err,
			      "--allow-repeats keeps those and adds the stream, so that some rows "
			      "are there twice; " RESTART_HINT,
			      sync_state_get_url(request->header->state));
}

static int64_t get_file_snapshot(const struct table_metadata *metadata, const char *name,
				 const struct commit_id *commit_id)
{
	const json_t *snapshot = json_object_get(metadata->file_snapshots, name);

	return snapshot ? json_integer_value(snapshot) : commit_id->snapshot;
}

/* Only the metadata shows that there were appends, so then every file counts as appended unless a
 * replace is known to have written it. */
static int check_history(const struct table_metadata *metadata, const struct lake_request *request,
			 const char *name, const struct commit_id *commit_id, struct error *err)
{
	if (!metadata->sync_count && !json_object_size(metadata->appended_streams))
		return 0;
	/* A replace by another job, such as a sync's first batch, inherits the file's name. */
	uint32_t job_hash = lake_compute_job_hash(request->header, LAKE_REPLACE, "");
	if (json_object_get(metadata->file_snapshots, name) ||
	    (commit_id->job_hash == job_hash && (metadata->replace_job_hash == METADATA_ABSENT ||
						 metadata->replace_job_hash == job_hash)))
		return 0;
	return write_policy_check_history(&request->policy, "appended rows", err);
}

/* `commit_id` is NULL for an external file. Returns 1 to delete the file, 0 to keep it, or -1. */
static int classify_file(const struct deletion_planner *planner, const char *name,
			 const struct commit_id *commit_id, struct error *err)
{
	const struct table_metadata *metadata = &planner->table->metadata;
	const struct lake_request *request = planner->request;
	bool is_in_scope = is_replaced(request, planner->staged, name);

	if (!commit_id)
		return is_in_scope ? classify_external_file(planner->table, request, name, err) : 0;
	if (is_in_scope &&
	    (lake_check_snapshot_order(request->header,
				       get_file_snapshot(metadata, name, commit_id), err) < 0 ||
	     check_history(metadata, request, name, commit_id, err) < 0))
		return -1;
	if (json_array_has(planner->earlier.superseded, commit_id->text))
		return classify_superseded_file(request, planner->earlier.is_covered, err);
	return is_in_scope;
}

static bool has_link_in_path(const struct lake_table *table, const char *name)
{
	char *path = lake_table_get_key(table, name), *real_path = realpath(path, NULL);
	bool has_link = !real_path || strcmp(path, real_path) != 0;

	free(real_path);
	free(path);
	return has_link;
}

static int visit_file(void *context, const struct store_entry *entry, struct error *err)
{
	const struct deletion_planner *planner = context;
	const struct lake_table *table = planner->table;
	struct deletions *deletions = planner->deletions;
	const char *name = entry->key + strlen(table->root);
	struct commit_step step = {.kind = STEP_REMOVE, .name = name, .size = entry->size};
	struct commit_id commit_id;

	if (!store_is_data_path(name))
		return 0;
	bool is_own = commit_id_parse(&commit_id, name) &&
		      commit_id.table_id == planner->staged->commit_id.table_id;
	int is_deleted = classify_file(planner, name, is_own ? &commit_id : NULL, err);
	if (is_deleted < 0)
		return -1;
	json_object_setn_new(is_deleted ? deletions->emptied_partitions : planner->kept_partitions,
			     name, partition_get_path_length(name), json_true());
	if (!is_deleted) {
		deletions->keeps_external_files |= !is_own;
		if (!is_own || !json_array_has(planner->earlier.listed, commit_id.text))
			return 0;
		step.kind = STEP_LIST;
		return commit_plan_add_step(planner->plan, &step, err);
	}
	deletions->file_count++;
	partition_increment_count(deletions->file_counts, name);
	deletions->has_unlinkable_file |=
		!is_own || !store_is_files(table->store) || has_link_in_path(table, name);
	if (!staged_files_has_overwrite(planner->staged, name))
		return commit_plan_add_step(planner->plan, &step, err);
	deletions->overwrite_count++;
	return 0;
}

static int list_files(struct deletion_planner *planner, struct error *err)
{
	const struct lake_table *table = planner->table;
	const char *path;
	json_t *unused;

	if (planner->request->mode != LAKE_REPLACE_PARTITIONS ||
	    json_object_size(planner->staged->partitions) > MAX_PARTITION_LISTINGS)
		return lake_table_list_shard(table, visit_file, planner, err);
	json_object_foreach(planner->staged->partitions, path, unused) {
		char *prefix = lake_table_get_key(table, path);
		int rc = store_list(table->store, prefix, visit_file, planner, err);

		free(prefix);
		if (rc < 0)
			return -1;
	}
	return 0;
}

int deletions_plan_files(struct deletions *deletions, struct commit_plan *plan,
			 const struct lake_table *table, const struct lake_request *request,
			 const struct staged_files *staged, struct earlier_commits earlier,
			 struct error *err)
{
	const char *path;
	json_t *unused;

	if (request->mode == LAKE_APPEND && !earlier.superseded && !earlier.listed)
		return 0;
	struct deletion_planner planner = {
		table, request, staged, earlier, deletions, plan, json_copy(staged->partitions)};
	*deletions = (struct deletions){.emptied_partitions = json_object(),
					.file_counts = json_object()};
	int rc = list_files(&planner, err);
	json_object_foreach(planner.kept_partitions, path, unused)
		json_object_del(deletions->emptied_partitions, path);
	json_decref(planner.kept_partitions);
	return rc;
}

void deletions_release(struct deletions *deletions)
{
	json_decref(deletions->emptied_partitions);
	json_decref(deletions->file_counts);
}
