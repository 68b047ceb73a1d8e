/* The files that a run has uploaded but not published. */
#pragma once
#include "lake/commit_id.h"
#include "lake/request.h"

/* A run that may overwrite files has a staged file with this suffix until it commits. */
#define RUN_FILE_SUFFIX ".run"

struct staged_files {
	struct commit_id commit_id;
	struct commit_plan uploads; /* a STEP_PUBLISH for each file */
	json_t *partitions;	    /* by partition path, the number of files */
	json_t *names; /* by name: the unique name of a file that overwrites another, else null */
	json_t *upload_ids;	   /* a set */
	json_t *overwrite_targets; /* by partition path, the name of the file to overwrite */
	bool needs_run_file;
	uint64_t file_count, byte_count, overwrite_count;
	uint64_t omitted_byte_count; /* removed from Parquet footers */
};

struct staged_files staged_files_create(void);
void staged_files_release(struct staged_files *staged);
/* Sets a new commit id. `partition_path` is that of the first chunk. */
void staged_files_assign_id(struct staged_files *staged, const struct lake_table *table,
			    const struct lake_request *request, const char *partition_path);
/* Writes the file with RUN_FILE_SUFFIX if `needs_run_file` is set. */
MUST_CHECK int staged_files_register_run(const struct staged_files *staged,
					 const struct lake_table *table, struct error *err);
/* The name that the next file of a partition overwrites, or NULL. */
const char *staged_files_get_target(const struct staged_files *staged, const char *partition_path);
/* `unique_name` is NULL unless the file overwrites `name`. */
void staged_files_add_file(struct staged_files *staged, const char *name, const char *unique_name);
bool staged_files_has_overwrite(const struct staged_files *staged, const char *name);
/* Whether a staged file is in the same partition as the file `name`. */
bool staged_files_has_partition_of(const struct staged_files *staged, const char *name);

/* Includes the final '/'. */
size_t partition_get_path_length(const char *name);
/* Increments the member of `counts` for the partition of the file `name`. */
void partition_increment_count(json_t *counts, const char *name);
