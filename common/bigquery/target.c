#include "bigquery/target.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "bigquery/cast.h"
#include "bigquery/commit_log.h"
#include "bigquery/dropped_columns.h"
#include "bigquery/job.h"
#include "bigquery/redacted_columns.h"
#include "bigquery/sql.h"
#include "bigquery/table.h"
#include "cli/log.h"
#include "protocol/receipt.h"

#include <strings.h>

#define CLOCK_TOLERANCE (15 * MINUTE)
/* Not the commit log's prefix, since any run may write an older checkpoint over those labels. */
#define OWNER_LABEL "diffsync-owner"

/* A table may name the version of its key, but a request must not. */
static void set_kms_key(struct bq *bq, const struct bq_table *table)
{
	free(bq->kms_key);
	bq->kms_key = xstrdup_or_null(table->kms_key);
	char *version = bq->kms_key ? strstr(bq->kms_key, "/cryptoKeyVersions/") : NULL;
	if (version)
		*version = '\0';
}

int bq_target_refresh(struct bq *bq, struct bq_target *target, struct error *err)
{
	bq_table_release(&target->table);
	if (bq_table_get(bq, &target->name, &target->table, err) < 0)
		return -1;
	set_kms_key(bq, &target->table);
	if (!target->table.type || target->table.is_base_table)
		return 0;
	error_set(err, ERR_FAILED, "'%s' is not a table that can be written, but a %s",
		  target->name.text, target->table.type);
	return error_add_hint(err, "name an ordinary table, or one that does not exist yet");
}

int bq_target_open(struct bq *bq, struct bq_target *target, const char *name, struct error *err)
{
	const char *billing_project = bq->settings.billing_project;
	const char *stated = bq->settings.location;

	if (bq_resolve_name(bq, &target->name, name, err) < 0)
		return -1;
	bq->project = xstrdup(billing_project ? billing_project : target->name.project);
	if (bq_target_refresh(bq, target, err) < 0)
		return -1;
	bq->location = xstrdup_or_null(target->table.location);
	if (!bq->location && !(bq->location = bq_dataset_locate(bq, &target->name, true, err)))
		return -1;
	if (!stated || strcasecmp(stated, bq->location) == 0)
		return 0;
	error_set(err, ERR_FAILED, "dataset '%s.%s' is in %s, not in %s", target->name.project,
		  target->name.dataset, bq->location, stated);
	return error_add_hint(err, "leave out --location, which only a new dataset needs");
}

void bq_target_release(struct bq_target *target)
{
	bq_table_release(&target->table);
	json_decref(target->new_labels);
	bq_schema_plan_release(&target->plan);
}

static const char *format_creation_time(const struct bq_target *target, char text[TIME_BUFFER_SIZE])
{
	int64_t time = target->table.created_ms * MILLISECOND;

	return target->table.resource ? format_timestamp(text, time) : NULL;
}

/* A position says which rows a table has. In any other table the older rows would be missing. */
static int check_state(const struct bq_target *target, const struct sync_state *state,
		       struct error *err)
{
	char text[TIME_BUFFER_SIZE];

	if (!sync_state_get_position(state))
		return 0;
	const char *name = state->target.name, *created_at = state->target.created;
	if (name && strcmp(name, target->name.text) != 0) {
		error_set(err, ERR_FAILED, "the saved position belongs to '%s'", name);
		return error_add_hint(err, "keep a separate state for each target");
	}
	if (!target->table.resource && name)
		error_set(err, ERR_FAILED, "the table has vanished since the position was saved");
	else if (target->table.resource && created_at &&
		 strcmp(created_at, format_creation_time(target, text)) != 0)
		error_set(err, ERR_FAILED,
			  "the table has been recreated since the position was saved");
	else
		return 0;
	return error_add_hint(err,
			      "run 'state-put --reset %s', and the next run loads everything; if "
			      "the table has the rows up to some point, give that run --since",
			      sync_state_get_url(state));
}

/* Such a snapshot would outrank every later one, whose changes would then be passed over. */
static int check_snapshot(int64_t snapshot, struct error *err)
{
	char theirs[TIME_BUFFER_SIZE], ours[TIME_BUFFER_SIZE];
	int64_t now = time_get_now();

	if (snapshot <= now + CLOCK_TOLERANCE)
		return 0;
	error_set(err, ERR_FAILED, "the source says that these rows were read at %s, but it is %s",
		  format_timestamp(theirs, snapshot), format_timestamp(ours, now));
	return error_add_hint(err,
			      "set the clock of the source or of this machine, for example with "
			      "NTP, and run the whole pipeline again");
}

int bq_target_check_owner(const struct bq *bq, const struct bq_target *target, struct error *err)
{
	const struct bq_table *table = &target->table;
	struct table_ownership ownership = {
		.exists = table->resource != NULL,
		.is_written_by_diffsync = bq_commit_log_parse(table->labels).epoch ||
					  bq_fields_find(table->fields, ROW_VERSION_COLUMN),
		.is_empty = json_has_text(table->resource, "type", "TABLE") &&
			    !table->has_streaming_buffer &&
			    json_get_int(table->resource, "numRows", 1) == 0,
		.owner = json_get_text(table->labels, OWNER_LABEL),
	};

	return ownership_check((struct ownership_request){bq->settings.owner, bq->settings.adopt},
			       ownership, err);
}

int bq_target_check_sharding(const struct bq *bq, const struct bq_target *target,
			     const char *shard_id, bool stream_has_source_id, struct error *err)
{
	const struct bq_table *table = &target->table;
	/* A column of that name may also be the source's or the user's own. */
	bool is_exempt =
		!shard_id && (stream_has_source_id ||
			      (!bq->settings.owner && !bq_commit_log_has_shards(table->labels)));

	if (!table->resource || is_exempt)
		return 0;
	return ownership_check_sharding(
		shard_id, bq_fields_find(table->fields, SOURCE_ID_COLUMN) != NULL, err);
}

int bq_target_plan(struct bq *bq, struct bq_target *target, const struct bq_batch *batch,
		   unsigned also_permitted, struct error *err)
{
	unsigned permitted = also_permitted | (bq_batch_get_timezone(bq, batch) ? CAST_ZONE : 0) |
			     (bq->settings.allow_lossy ? CAST_LOSSY : 0);

	json_decref(target->new_labels);
	target->new_labels = NULL;
	int must_claim = bq_target_check_owner(bq, target, err);
	bool may_change_sharding = batch->rebuilds && batch->may_rewrite_schema;
	if (must_claim < 0 ||
	    (!may_change_sharding &&
	     bq_target_check_sharding(bq, target, batch->staging.shard_id,
				      bq_batch_find_field(batch, SOURCE_ID_COLUMN) != NULL,
				      err) < 0))
		return -1;
	if (check_state(target, batch->receipt->state, err) < 0 ||
	    check_snapshot(batch->snapshot, err) < 0 ||
	    bq_commit_log_check_project(bq, &target->table, err) < 0 ||
	    bq_redaction_plan_labels(&target->table, batch, &bq->settings, &target->new_labels,
				     err) < 0)
		return -1;
	if (must_claim) {
		target->new_labels = target->new_labels ?: json_object();
		json_object_set_new(target->new_labels, OWNER_LABEL,
				    json_string(bq->settings.owner));
	}
	if (bq_schema_plan_build(&target->plan, target->table.resource, batch, &bq->settings,
				 permitted, err) < 0)
		return -1;
	if (bq_mark_dropped_columns(target->plan.fields, target->commit_log ?: target->table.labels,
				    batch))
		target->plan.needs_patch = true;
	return 0;
}

int bq_target_patch(struct bq *bq, struct bq_target *target, json_t *patch, struct error *err)
{
	struct bq_request request = {"PATCH", bq_table_build_url(bq, &target->name), .body = patch,
				     .etag = target->table.etag};
	json_t *patched;
	int rc = bq_send_request(bq, &request, &patched, err);

	json_decref(patch);
	if (rc < 0)
		return err->kind == ERR_CONFLICT ? bq_target_refresh(bq, target, err) : -1;
	bq_table_release(&target->table);
	target->table = bq_table_from_json(patched);
	return 1;
}

static int create_table(struct bq *bq, struct bq_target *target, struct error *err)
{
	json_t *requested = target->plan.table;
	json_t *labels = bq_commit_log_new(bq, true);

	json_object_update(labels, target->new_labels);
	json_object_set_new(requested, "labels", labels);
	if (bq_table_create(bq, &target->name, requested, &target->table, err) < 0)
		return -1;
	if (json_get_member(target->table.resource, "expirationTime") ||
	    (json_get_member(target->table.resource, "timePartitioning.expirationMs") &&
	     !json_get_member(requested, "timePartitioning.expirationMs")))
		log_note(
			"the new table '%s' takes its dataset's default expiry, which deletes rows; "
			"'bq update' can lift it",
			target->name.text);
	return 0;
}

static int widen_column(struct bq *bq, struct bq_target *target, struct error *err)
{
	void *first = json_object_iter(target->plan.widenings);
	const char *column = json_object_iter_key(first);
	const char *type = json_string_value(json_object_iter_value(first));
	struct buf sql = {0};

	log_note("widening column '%s' of '%s' to %s", column, target->name.text, type);
	sql_add(&sql, "ALTER TABLE %N ALTER COLUMN %N SET DATA TYPE %s", target->name.text, column,
		type);
	json_t *config = bq_query_config_new(bq, buf_get_text(&sql));
	int rc = bq_job_run(bq, config, NULL, NULL, err);
	json_decref(config);
	buf_release(&sql);
	if (rc == 0)
		return bq_target_refresh(bq, target, err);
	if (err->kind == ERR_FAILED)
		error_add_hint(err,
			       "'--type %s=TYPE' keeps its present type, for values that fit it; "
			       "or load everything into a table of another name",
			       column);
	return error_wrap(err, "cannot widen column '%s'", column);
}

static void log_schema_changes(const struct bq_target *target, const struct bq_batch *batch)
{
	json_t *added = target->plan.added, *value;
	const char *name;

	json_object_foreach(added, name, value)
		log_note("adding column '%s' to '%s'", name, target->name.text);
	size_t i;
	json_array_foreach(target->table.fields, i, value)
		if (!bq_field_has_mark(value, DROPPED_COLUMN_MARK) &&
		    bq_field_has_mark(json_array_get(target->plan.fields, i), DROPPED_COLUMN_MARK))
			log_note(
				"the source no longer has column '%s' of '%s', so rows written from now on have NULL there",
				bq_field_get_name(value), target->name.text);
	if (json_object_size(added) && target->table.row_count > 0 &&
	    !bq_batch_has_scope(batch, SCOPE_FULL))
		log_note(
			"rows that this run does not hold have NULL there, whatever the source has; "
			"to fill them, run diffsync with --repair, or this pipeline once without its "
			"state and --cursor%s",
			batch->has_row_version ? "" : ", and with --mode replace");
}

/* A job that writes to a table must agree with its clustering. Returns as apply_next_change(). */
static int update_clustering(struct bq *bq, struct bq_target *target, struct error *err)
{
	json_t *planned = json_get_member(target->plan.table, "clustering");
	const json_t *current = json_get_member(target->table.resource, "clustering");

	if (!current || json_equal(current, planned))
		return 0;
	return bq_target_patch(bq, target, json_pack("{sO?}", "clustering", planned), err) < 0
		       ? error_wrap(err, "cannot change its clustering")
		       : 1;
}

/* Makes one change. Returns 1 if there may be more to make, else 0, or -1. */
static int apply_next_change(struct bq *bq, struct bq_target *target, const struct bq_batch *batch,
			     bool *noted, struct error *err)
{
	if (!target->table.resource)
		return create_table(bq, target, err) < 0 ? -1 : 1;
	if (target->new_labels)
		return bq_target_patch(bq, target, json_pack("{sO}", "labels", target->new_labels),
				       err) < 0
			       ? error_wrap(err, "cannot label the table")
			       : 1;
	if (target->plan.rewrites_schema)
		return update_clustering(bq, target, err);
	if (json_object_size(target->plan.widenings)) {
		if (bq_batch_is_empty(batch) && !batch->replaces)
			return 0;
		return widen_column(bq, target, err) < 0 ? -1 : 1;
	}
	if (!target->plan.needs_patch)
		return 0;
	if (!*noted)
		log_schema_changes(target, batch);
	*noted = true;
	json_t *patch = json_pack("{sO}", "schema", json_get_member(target->plan.table, "schema"));
	return bq_target_patch(bq, target, patch, err) < 0
		       ? error_wrap(err, "cannot change its schema")
		       : 1;
}

int bq_target_report_conflict_limit(struct error *err)
{
	error_set(err, ERR_RETRY, "something else keeps changing the table");
	return error_add_hint(err, "stop whatever resets its schema or its labels, and run again");
}

int bq_target_prepare(struct bq *bq, struct bq_target *target, const struct bq_batch *batch,
		      struct error *err)
{
	size_t max_steps = json_array_size(batch->fields) + MAX_CONFLICT_RETRIES;
	bool noted = false;
	int rc = 1;

	for (size_t step = 0; rc > 0; step++) {
		if (step == max_steps)
			return bq_target_report_conflict_limit(err);
		if (bq_target_plan(bq, target, batch, 0, err) < 0)
			return -1;
		rc = bq->dry_run ? 0 : apply_next_change(bq, target, batch, &noted, err);
	}
	if (bq->dry_run) {
		log_note("%s '%s' in %s",
			 target->table.resource ? "would write to" : "would create",
			 target->name.text, bq->location);
		bq_schema_plan_log(&target->plan, batch);
	}
	return rc;
}

void bq_target_report(struct bq *bq, const struct bq_target *target, struct receipt *receipt,
		      enum receipt_status status)
{
	int64_t billed = json_get_int(receipt->details, "bytes_billed", 0) +
			 atomic_exchange(&bq->bytes_billed, 0);
	char text[TIME_BUFFER_SIZE];

	receipt->status = bq->dry_run ? RECEIPT_DRY_RUN : status;
	target_identity_set(&receipt->target, target->name.text,
			    format_creation_time(target, text));
	receipt_set_count(receipt, "bytes_billed", billed);
}
