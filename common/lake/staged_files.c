#include "lake/staged_files.h"

#include "base/memory.h"

size_t partition_get_path_length(const char *name)
{
	return (size_t)(basename(name) - name);
}

void partition_increment_count(json_t *counts, const char *name)
{
	size_t length = partition_get_path_length(name);
	json_int_t count = json_integer_value(json_object_getn(counts, name, length));

	json_object_setn_new(counts, name, length, json_integer(count + 1));
}

struct staged_files staged_files_create(void)
{
	return (struct staged_files){.partitions = json_object(),
				     .names = json_object(),
				     .upload_ids = json_object(),
				     .overwrite_targets = json_object()};
}

void staged_files_release(struct staged_files *staged)
{
	commit_plan_release(&staged->uploads);
	json_decref(staged->partitions);
	json_decref(staged->names);
	json_decref(staged->upload_ids);
	json_decref(staged->overwrite_targets);
}

void staged_files_assign_id(struct staged_files *staged, const struct lake_table *table,
			    const struct lake_request *request, const char *partition_path)
{
	int64_t id = table->metadata.id;

	commit_id_generate(&staged->commit_id, id == METADATA_ABSENT ? 0 : (uint32_t)id,
			   request->header->snapshot,
			   lake_compute_job_hash(request->header, request->mode, partition_path));
}

int staged_files_register_run(const struct staged_files *staged, const struct lake_table *table,
			      struct error *err)
{
	if (!staged->needs_run_file)
		return 0;
	char *key =
		xasprintf("%s_%s" RUN_FILE_SUFFIX, table->staging_prefix, staged->commit_id.text);
	int rc = store_put(table->store, key, &(struct http_body){.data = "\n", .length = 1}, err);

	free(key);
	return rc;
}

const char *staged_files_get_target(const struct staged_files *staged, const char *partition_path)
{
	if (json_object_get(staged->partitions, partition_path))
		return NULL;
	return json_string_value(json_object_get(staged->overwrite_targets, partition_path));
}

void staged_files_add_file(struct staged_files *staged, const char *name, const char *unique_name)
{
	partition_increment_count(staged->partitions, name);
	json_object_set_new(staged->names, name,
			    unique_name ? json_string(unique_name) : json_null());
	staged->overwrite_count += unique_name != NULL;
	staged->file_count++;
}

bool staged_files_has_overwrite(const struct staged_files *staged, const char *name)
{
	return json_is_string(json_object_get(staged->names, name));
}

bool staged_files_has_partition_of(const struct staged_files *staged, const char *name)
{
	return json_object_getn(staged->partitions, name, partition_get_path_length(name)) != NULL;
}
