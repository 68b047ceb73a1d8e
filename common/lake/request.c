#include "lake/request.h"

#include "base/memory.h"
#include "base/text.h"
#include "lake/commit_id.h"
#include "lake/owner.h"
#include "lake/shard.h"

uint32_t lake_compute_job_hash(const struct header *header, enum lake_mode mode,
			       const char *partition_path)
{
	const char *state_url = header->state ? header->state->url : NULL;
	char *job = xasprintf("%d\n%s\n%s\n%s%s", mode, header->source ?: "", state_url ?: "",
			      mode == LAKE_REPLACE_PARTITIONS ? partition_path : "",
			      header->shard_id ?: "");
	uint32_t hash = (uint32_t)lake_hash_text(job);

	free(job);
	return hash;
}

int lake_check_snapshot_order(const struct header *header, int64_t table_snapshot,
			      struct error *err)
{
	if (header->snapshot >= table_snapshot)
		return 0;
	return write_policy_reject_snapshot(
		(struct snapshot_conflict){header->snapshot, table_snapshot, header->lag_hint,
					   header->source_id ? header->started : 0},
		err);
}

int lake_reject_missing_mode(struct error *err)
{
	error_set(err, ERR_USAGE, "the stream has only some of the rows, so --mode has no default");
	error_add_hint(err, "if these rows are all that the table should hold: --allow-filtered");
	return error_add_hint(err, "give --mode replace-partitions if it has all the rows of each "
				   "partition that it touches, or else --mode append");
}

static int check_state(const struct sync_state *state, const struct lake_table *table,
		       struct error *err)
{
	if (!sync_state_get_position(state) || !state->target.name)
		return 0;
	const char *name = state->target.name, *created = state->target.created;
	if (strcmp(name, table->location) != 0) {
		error_set(err, ERR_FAILED, "the state's position is that of another target, '%s'",
			  name);
	} else if (created && !text_is_equal(table->metadata.created, created)) {
		error_set(err, ERR_FAILED,
			  "the table has been %s since the state's position was saved",
			  table->metadata.created ? "recreated" : "removed");
		err->reason = REASON_NEEDS_RESYNC;
	} else {
		return 0;
	}
	return error_add_hint(err,
			      "give each target its own state; to fill this one from the "
			      "beginning, run 'state-put --reset %s' first",
			      sync_state_get_url(state));
}

json_t *lake_request_merge_redactions(const struct lake_request *request,
				      const struct table_metadata *metadata)
{
	json_t *revealed = json_from_list(request->revealed_columns);
	json_t *merged = redaction_merge(metadata->redacted_columns,
					 header_get_redactions(request->header), revealed);

	json_decref(revealed);
	return merged;
}

static int check_redactions(const struct lake_request *request,
			    const struct table_metadata *metadata, struct error *err)
{
	const struct header *header = request->header;
	json_t *merged = lake_request_merge_redactions(request, metadata), *schema = json_object();

	if (header->schema.count)
		schema_to_json(&header->schema, schema);
	int rc = header->empty ? 0
			       : redaction_check_columns(merged, header_get_redactions(header),
							 json_get_member(schema, "columns"), err);
	json_decref(schema);
	json_decref(merged);
	return rc;
}

int lake_request_check_table(const struct lake_request *request, const struct lake_table *table,
			     struct error *err)
{
	if (lake_check_owner(table, request->ownership, err) < 0 ||
	    check_state(request->header->state, table, err) < 0 ||
	    check_redactions(request, &table->metadata, err) < 0)
		return -1;
	if (request->requires_new_table &&
	    (table->metadata.schema.exists || request->external_files == EXTERNAL_DELETE))
		return lake_reject_missing_mode(err);
	/* A schema change reaches the shards one at a time, so it cannot be atomic. */
	if ((request->mode != LAKE_REPLACE || request->requires_atomic_swap) &&
	    shard_check_schemas(&table->metadata, request->header, err) < 0)
		return -1;
	if (request->mode == LAKE_REPLACE)
		return 0;
	const struct table_schema *schema = &table->metadata.schema;
	if (table_schema_check_partitioning(schema, request->header, err) < 0 ||
	    table_schema_check_types(schema, request->header, err) < 0 ||
	    (lake_table_may_have_catalog(table) &&
	     table_schema_check_stored_types(schema, request->header, err) < 0))
		return error_add_hint(err,
				      "to change the table, write all of it with --mode replace");
	return 0;
}
