#include "receipt.h"

#include "base/memory.h"
#include "cli/log.h"
#include "protocol/receipt.h"

#include <inttypes.h>
#include <unistd.h>

static const char *const mode_names[] = {"replace", "replace-partitions", "append"};

int manifest_check_url(const char *url, const char *table_location, struct error *err)
{
	struct lake_table as_directory = {0};
	size_t length = strlen(table_location);
	int rc = url[strlen(url) - 1] == '/'
			 ? error_set(err, ERR_USAGE,
				     "--manifest names a directory: add a file's name")
			 : lake_table_open(&as_directory, url, err);
	if (rc == 0 && as_directory.location &&
	    strncmp(as_directory.location, table_location, length) == 0) {
		as_directory.location[strlen(as_directory.location) - 1] = '\0';
		if (!as_directory.location[length - 1] ||
		    store_is_data_path(as_directory.location + length)) {
			error_set(err, ERR_USAGE, "queries would read the manifest as data");
			rc = error_add_hint(err,
					    "put it outside the table, or start its name with '_'");
		}
	}
	lake_table_close(&as_directory);
	return rc;
}

struct copy_manifest {
	const char *location;
	struct spool text;
	bool has_entries;
};

static int add_text(struct copy_manifest *manifest, const char *text, struct error *err)
{
	return spool_write(&manifest->text, text, strlen(text), err);
}

static int add_entry(void *context, const struct commit_step *step, struct error *err)
{
	struct copy_manifest *manifest = context;
	struct buf line = {0};
	json_t *entry = json_pack("{ss+ sb s{sI}}", "url", manifest->location, step->name,
				  "mandatory", 1, "meta", "content_length", (json_int_t)step->size);

	buf_add_text(&line, manifest->has_entries ? ",\n" : "\n");
	buf_add_json(&line, entry);
	manifest->has_entries = true;
	int rc = add_text(manifest, buf_get_text(&line), err);
	buf_release(&line);
	json_decref(entry);
	return rc;
}

int manifest_write(struct store *store, const char *table_location,
		   const struct lake_commit *commit, struct error *err)
{
	enum commit_step_kind kind =
		append_discards_files(&commit->decision) ? STEP_LIST : STEP_PUBLISH;
	struct copy_manifest manifest = {.location = table_location};
	int rc = 0;

	if (add_text(&manifest, "{\"entries\":[", err) < 0 ||
	    commit_plan_visit_steps(&commit->plan, kind, 1, add_entry, &manifest, err) < 0 ||
	    add_text(&manifest, "\n]}\n", err) < 0 ||
	    store_put(store, store_get_path(store),
		      &(struct http_body){.spool = &manifest.text, .length = manifest.text.size},
		      err) < 0)
		rc = -1;
	spool_release(&manifest.text);
	return rc;
}

static void add_partitions(json_t *lake, const struct staged_files *staged,
			   const struct lake_commit *commit)
{
	json_t *written = json_array(), *earlier = json_array(), *removed = json_array(), *change;
	const char *partition_path;

	json_object_foreach(commit->next.partitions, partition_path, change) {
		bool is_written = !append_discards_files(&commit->decision) &&
				  json_object_get(staged->partitions, partition_path);
		json_t *list = json_integer_value(change) < 0 ? removed : earlier;

		json_array_append_new(is_written ? written : list, json_string(partition_path));
	}
	json_object_set_new(lake, "partitions", written);
	json_object_set_new(lake, "earlier_partitions", earlier);
	json_object_set_new(lake, "removed_partitions", removed);
}

static json_t *describe_lake(const struct lake_request *request, const struct staged_files *staged,
			     const struct lake_commit *commit, const struct lake_table *table)
{
	json_t *marker = header_to_marker(request->header, STREAM_CHUNKS);
	json_t *keys = json_get_member(marker, "partition_by");
	json_t *lake = json_pack("{ss ss ss* so}", "location", table->location, "format",
				 request->header->format, "timezone", request->header->timezone,
				 "partition_by", keys ? json_incref(keys) : json_array());

	json_decref(marker);
	schema_to_json(&request->header->schema, lake);
	add_partitions(lake, staged, commit);
	if (table->shard_id)
		json_object_set_new(lake, "shard_path", json_string(table->shard_path));
	if (request->mode == LAKE_REPLACE && commit->deletions.keeps_external_files)
		json_object_set_new(lake, "has_foreign_files", json_true());
	return lake;
}

int write_lake_receipt(const struct lake_request *request, const struct staged_files *staged,
		       const struct lake_commit *commit, const struct lake_table *table,
		       const char *manifest_url, struct error *err)
{
	bool is_discarded = append_discards_files(&commit->decision);
	struct trailer trailer = *request->trailer;
	uint64_t files = is_discarded ? 0 : staged->file_count,
		 bytes = is_discarded ? 0 : staged->byte_count;

	trailer.rows = is_discarded ? 0 : trailer.rows;
	trailer.position = commit->decision.position ?: trailer.position;
	if (request->dry_run)
		log_note("dry run: --mode %s would publish %" PRIu64
			 " files in '%s', and delete %" PRIu64,
			 mode_names[request->mode], files, table->location,
			 commit->deletions.file_count);
	struct receipt *receipt = receipt_new(request->header);
	receipt_set_trailer(receipt, &trailer);
	receipt->has_more |= commit->decision.has_more;
	receipt->status = request->dry_run ? RECEIPT_DRY_RUN : RECEIPT_COMMITTED;
	target_identity_set(&receipt->target, table->location, commit->next.created);
	json_object_update_new(receipt->details,
			       json_pack("{ss sI sI sI ss* so}", "mode", mode_names[request->mode],
					 "files", (json_int_t)files, "bytes", (json_int_t)bytes,
					 "files_deleted", (json_int_t)commit->deletions.file_count,
					 "manifest", manifest_url, "lake",
					 describe_lake(request, staged, commit, table)));
	int rc = receipt_write(STDOUT_FILENO, receipt, err);
	receipt_free(receipt);
	return rc;
}
