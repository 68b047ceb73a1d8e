#include "bigquery/commit.h"

#include "bigquery/dropped_columns.h"
#include "bigquery/job.h"
#include "bigquery/merge_key.h"
#include "bigquery/table.h"
#include "cli/log.h"

#include <inttypes.h>

/* Each job past the checkpoint costs the next run a request. */
#define MAX_CHECKPOINT_LAG 16

enum commit_outcome {
	OUTCOME_FINISHED,
	OUTCOME_FAILED,
	OUTCOME_CONFLICT, /* another run's job has the id: retry at once */
	OUTCOME_RETRY,	  /* our job failed: retry after a backoff */
};

static int read_commit_log(struct bq_commit *c, struct error *err)
{
	json_t *checkpoint = bq_commit_log_read(&c->target->table);

	for (int attempt_count = 0; !checkpoint; attempt_count++) {
		bool had_one = c->batch->receipt->state && c->batch->receipt->state->target.name;

		if (attempt_count == MAX_CONFLICT_RETRIES)
			return bq_target_report_conflict_limit(err);
		checkpoint = bq_commit_log_new(c->bq, !had_one);
		if (c->bq->dry_run || !c->target->table.resource)
			break;
		if (bq_target_patch(c->bq, c->target, json_pack("{so}", "labels", checkpoint),
				    err) < 0)
			return error_wrap(err, "cannot label the table");
		checkpoint = bq_commit_log_read(&c->target->table);
	}
	struct bq_commit_log stored =
		bq_commit_log_parse_shard(checkpoint, c->batch->staging.shard_id);
	if (!bq_commit_log_includes(&c->commit_log, &stored)) {
		json_decref(c->commit_log.labels);
		c->commit_log = stored;
		c->target->commit_log = json_incref(checkpoint);
	}
	json_decref(checkpoint);
	return 0;
}

/* Without If-Match, which would cost a request: any true checkpoint will do, even an older one. */
static int patch_labels(struct bq_commit *c, json_t *labels, bool is_best_effort, struct error *err)
{
	json_t *patch = json_pack("{sO}", "labels", labels);
	struct bq_request request = {"PATCH", bq_table_build_url(c->bq, &c->target->name),
				     .body = patch, .is_best_effort = is_best_effort};
	int rc = bq_send_request(c->bq, &request, NULL, err);

	json_decref(patch);
	return rc;
}

static void save_checkpoint(struct bq_commit *c)
{
	int64_t lag =
		c->commit_log.sequence - bq_commit_log_parse(c->target->table.labels).sequence;

	if (lag <= 0 || c->bq->dry_run || !c->target->table.resource)
		return;
	bool is_best_effort = lag < MAX_CHECKPOINT_LAG;
	struct error err = {0};
	if (patch_labels(c, c->commit_log.labels, is_best_effort, &err) == 0)
		return;
	if (is_best_effort)
		log_verbose("the table's labels were not updated: %s", err.message);
	else
		log_note("the table's labels were not updated: %s", err.message);
}

/* Waits for the commits of other runs until the next id is free. */
static int replay_commits(struct bq_commit *c, struct error *err)
{
	int rc;

	do {
		char *id = bq_commit_log_get_next_job_id(&c->commit_log, &c->target->table);
		struct bq_job job = {0};

		rc = bq_job_wait(c->bq, id, &job, err);
		if (rc == 0)
			bq_commit_log_advance(&c->commit_log, &job);
		bq_job_release(&job);
		free(id);
	} while (rc == 0);
	return err->kind == ERR_NOT_FOUND ? 0 : -1;
}

static void report_job(json_t *details, const struct bq_job *job)
{
	static const char *const counts[][2] = {
		{"inserted", "insertedRowCount"},
		{"updated", "updatedRowCount"},
		{"deleted", "deletedRowCount"},
	};
	const json_t *stats = job->dml_statistics;

	json_object_set_new(details, "job", json_string(job->id));
	for (size_t i = 0; stats && i < ARRAY_LENGTH(counts); i++)
		json_object_set_new(details, counts[i][0],
				    json_integer(json_get_int(stats, counts[i][1], 0)));
}

static enum commit_outcome classify_job(struct bq_commit *c, const struct bq_job *job,
					struct error *err)
{
	bq_commit_log_advance(&c->commit_log, job);
	if (!bq_job_is_ours(c->bq, job))
		return replay_commits(c, err) < 0 ? OUTCOME_FAILED : OUTCOME_CONFLICT;
	if (bq_job_check_result(c->bq, job, err) < 0) {
		if (err->kind == ERR_RETRY)
			return OUTCOME_RETRY;
		if (c->on_job_failure == ON_FAILURE_ABORT || job->is_cancelled)
			return OUTCOME_FAILED;
		log_verbose("using the fallback job: %s", err->message);
		c->method = METHOD_FALLBACK;
		return OUTCOME_RETRY;
	}
	bq_commit_log_confirm(&c->commit_log);
	report_job(c->batch->receipt->details, job);
	return OUTCOME_FINISHED;
}

static enum commit_outcome submit_job(struct bq_commit *c, json_t *config, struct error *err)
{
	bq_commit_log_confine_to_shard(c->entries, &c->commit_log);
	if (bq_commit_log_check_capacity(&c->commit_log, c->entries, &c->target->table, err) < 0)
		return OUTCOME_FAILED;
	char *id = bq_commit_log_get_next_job_id(&c->commit_log, &c->target->table);
	struct bq_job job = {0};

	json_object_set(config, "labels", c->entries);
	int rc = bq_job_complete(c->bq, id, config,
				 json_get_member(config, "load") ? c->media : NULL, &job, err);
	enum commit_outcome outcome = rc < 0 ? OUTCOME_FAILED : classify_job(c, &job, err);
	if (rc < 0 && c->bq->last_failure == BQ_FAILURE_JOB_UNREADABLE) {
		error_add_hint(err,
			       "accounts that share a table must see each other's jobs: give them "
			       "roles/bigquery.resourceViewer");
		bq_commit_log_hint_restart(&c->target->name, "if the job cannot be found", err);
	}
	bq_job_release(&job);
	free(id);
	return outcome;
}

static int log_dry_run(struct bq_commit *c, const json_t *config, struct error *err)
{
	const struct bq_schema_plan *plan = &c->target->plan;
	const char *sql = json_get_text(config, "query.query");
	int64_t bytes = 0;

	if (!sql) {
		log_note("would copy the staged rows, which is free");
	} else if (c->batch->staging.is_dry_run || !c->target->table.resource ||
		   plan->needs_patch || json_object_size(plan->widenings)) {
		/* BigQuery cannot price a statement on tables or columns that do not exist. */
		if (c->kind == COMMIT_UPSERT || c->kind == COMMIT_DELETE)
			bytes = c->target->table.byte_count;
		log_note("would run this, and bill for the staged rows and up to %" PRId64
			 " bytes of the table:\n%s",
			 bytes, sql);
	} else {
		if ((bytes = bq_query_estimate_bytes(c->bq, config, err)) < 0)
			return -1;
		log_note("would run this, which processes up to %" PRId64 " bytes:\n%s", bytes,
			 sql);
	}
	int64_t min = 0;
	if (sql)
		min = MIN_BILLED * (strncmp(sql, "MERGE", 5) == 0 ? 2 : 1);
	receipt_set_count(c->batch->receipt, "bytes_estimated", MAX(bytes, min));
	return 0;
}

/* The checkpoint may lack the replace that makes another key safe. */
static int check_merge_key(struct bq_commit *c, struct error *err)
{
	int64_t sequence = c->commit_log.sequence;
	struct error catch_up_error = {0};

	if (bq_merge_key_check_rows(c->bq, c->target, &c->commit_log, c->batch, err) == 0)
		return 0;
	if (replay_commits(c, &catch_up_error) < 0 || c->commit_log.sequence == sequence)
		return -1;
	return bq_merge_key_check_rows(c->bq, c->target, &c->commit_log, c->batch, err);
}

/* No job records the columns of a batch without rows, and the table may be idle until one of them
 * is dropped. Like any checkpoint, this may fail. */
static void record_idle_columns(struct bq_commit *c)
{
	json_t *labels = c->target->table.labels, *entries = json_object();
	struct error err = {0};

	if (c->batch->has_row_version && !c->bq->dry_run && c->target->table.resource &&
	    bq_record_source_columns(entries, labels, c->target->table.resource, c->batch) &&
	    patch_labels(c, entries, true, &err) < 0)
		log_verbose("the table's columns were not recorded: %s", err.message);
	json_decref(entries);
}

static enum commit_outcome attempt_commit(struct bq_commit *c, struct error *err)
{
	const char *id = c->batch->staging.load_id;

	c->bq->last_failure = BQ_FAILURE_OTHER;
	/* Whatever rejects the batch does so before the table is changed. */
	if (bq_target_plan(c->bq, c->target, c->batch, 0, err) < 0 ||
	    (!c->target->table.resource &&
	     bq_target_prepare(c->bq, c->target, c->batch, err) < 0) ||
	    read_commit_log(c, err) < 0)
		return OUTCOME_FAILED;
	if (bq_commit_log_has_batch(&c->commit_log, id)) {
		log_note("these rows have been committed already");
		return OUTCOME_FINISHED;
	}
	if (check_merge_key(c, err) < 0)
		return OUTCOME_FAILED;
	json_decref(c->entries);
	c->entries = bq_commit_log_plan_commit(&c->commit_log, c->kind, c->target->name.partition,
					       id, bq_batch_describe_conflict(c->batch, 0), err);
	if (!c->entries ||
	    (c->target->table.resource && bq_target_prepare(c->bq, c->target, c->batch, err) < 0))
		return OUTCOME_FAILED;
	bq_commit_log_add_run(c->entries, c->batch->receipt->run);
	if (c->kind != COMMIT_APPEND)
		bq_record_source_columns(c->entries, c->commit_log.labels, c->target->plan.table,
					 c->batch);
	bq_merge_key_record(c->entries, &c->commit_log, c->batch, c->target->name.partition);
	json_t *config = c->configure(c, err);
	if (!config)
		return OUTCOME_FAILED;
	enum commit_outcome outcome;
	if (c->bq->dry_run)
		outcome = log_dry_run(c, config, err) < 0 ? OUTCOME_FAILED : OUTCOME_FINISHED;
	else
		outcome = submit_job(c, config, err);
	json_decref(config);
	return outcome;
}

int bq_commit(struct bq_commit *c, struct error *err)
{
	struct backoff backoff = {0};
	enum commit_outcome outcome;

	if (bq_merge_key_check_columns(c->bq, &c->target->table, c->batch, err) < 0)
		return -1;
	if (bq_batch_is_empty(c->batch) && !c->batch->replaces) {
		if (bq_target_prepare(c->bq, c->target, c->batch, err) < 0)
			return -1;
		record_idle_columns(c);
		return 0;
	}
	while ((outcome = attempt_commit(c, err)) == OUTCOME_CONFLICT || outcome == OUTCOME_RETRY) {
		if ((outcome == OUTCOME_RETRY && backoff_wait(&backoff, 0, err) < 0) ||
		    bq_target_refresh(c->bq, c->target, err) < 0) {
			outcome = OUTCOME_FAILED;
			break;
		}
	}
	c->failure = c->bq->last_failure;
	if (outcome == OUTCOME_FINISHED || (err->kind != ERR_INTERRUPTED && err->kind != ERR_RETRY))
		save_checkpoint(c);
	json_decref(c->commit_log.labels);
	json_decref(c->entries);
	c->commit_log = (struct bq_commit_log){0};
	c->entries = c->target->commit_log = NULL;
	return outcome == OUTCOME_FINISHED ? 0 : -1;
}
