#include "lake/commit.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/log.h"
#include "lake/apply_commit.h"
#include "lake/orphan_uploads.h"
#include "lake/row_count.h"
#include "lake/swap.h"

#define MAX_ATTEMPTS 20
#define MAX_RECENT_COMMITS 100
/* How many later commits name a partition in their receipts, in case it was not registered. */
#define PARTITION_RETENTION 20

/* A replace that is certain to be rejected should not upload a table first. */
static int check_replace(const struct lake_table *table, const struct lake_request *request,
			 const struct staged_files *staged, struct error *err)
{
	struct deletions deletions = {0};
	struct commit_plan plan = {0};
	int rc = deletions_plan_files(&deletions, &plan, table, request, staged,
				      (struct earlier_commits){0}, err);

	if (rc == 0)
		rc = swap_check_schema(table, request, deletions.file_count, err);
	if (rc == 0 && request->requires_atomic_swap)
		rc = swap_plan_atomic(&plan, table, request, staged, &deletions, err);
	deletions_release(&deletions);
	commit_plan_release(&plan);
	return rc;
}

/* The listing is later than the metadata, so it may have the files of a concurrent commit. */
static bool has_metadata_changed(struct lake_table *table)
{
	char *version = xstrdup(table->version ?: "");
	struct error ignored = {0};
	bool has_changed = lake_table_read_metadata(table, &ignored) == 0 &&
			   strcmp(version, table->version ?: "") != 0;

	free(version);
	return has_changed;
}

/* The files of a concurrent first commit look like another program's until the metadata is read. */
static int check_table(struct lake_table *table, const struct lake_request *request,
		       struct error *err)
{
	if (lake_request_check_table(request, table, err) == 0)
		return 0;
	if (table->metadata.last_commit || !has_metadata_changed(table))
		return -1;
	error_clear(err);
	return lake_request_check_table(request, table, err);
}

int lake_commit_begin(struct lake_table *table, const struct lake_request *request,
		      struct staged_files *staged, struct error *err)
{
	if (check_table(table, request, err) < 0)
		return -1;
	const json_t *retried_commits = append_find_retried_commits(&table->metadata, request);
	bool may_overwrite = request->mode != LAKE_APPEND || retried_commits;

	staged_files_assign_id(staged, table, request, "");
	staged->needs_run_file = may_overwrite && !request->dry_run;
	table->initial_commit = xstrdup(table->metadata.last_commit ?: "");
	if ((request->mode == LAKE_REPLACE && check_replace(table, request, staged, err) < 0) ||
	    (may_overwrite &&
	     swap_list_targets(staged, table, request, retried_commits, err) < 0) ||
	    (!request->dry_run && lake_table_create(table, err) < 0))
		return -1;
	table->initial_syncs = table_metadata_syncs_to_json(&table->metadata);
	/* The table's id may be new. */
	staged_files_assign_id(staged, table, request, "");
	return 0;
}

int lake_commit_check_not_cancelled(const struct table_metadata *metadata,
				    const struct lake_request *request,
				    const struct commit_id *commit_id, struct error *err)
{
	bool is_dry_run_of_new_table = request->dry_run && metadata->id == METADATA_ABSENT;

	if (metadata->id != commit_id->table_id && !is_dry_run_of_new_table)
		return error_set(err, ERR_CONFLICT, "the table was removed during this run");
	if (json_array_has(metadata->cancelled_commits, commit_id->text))
		return error_set(err, ERR_CONFLICT,
				 "a later run has committed, and cancelled this one");
	if (request->mode == LAKE_APPEND)
		return 0;
	return lake_check_snapshot_order(request->header, metadata->replace_snapshot, err);
}

/* The files that a run writes again. Either member may be NULL. */
struct rewritten_files {
	const char *path_prefix;	   /* of a replace */
	const struct staged_files *staged; /* of a replace-partitions */
};

static int check_rewritten(void *context, const struct commit_step *step, struct error *err)
{
	const struct rewritten_files *rewritten = context;

	if ((rewritten->path_prefix && text_starts_with(step->name, rewritten->path_prefix)) ||
	    (rewritten->staged && staged_files_has_partition_of(rewritten->staged, step->name)))
		return 0;
	error_set(
		err, ERR_FAILED,
		"the last commit was interrupted, and its uploads have since been removed, so '%s' is not up to date",
		step->name);
	return error_add_hint(err,
			      "run that pipeline again, or replace the table with --mode replace");
}

/* deletions_plan_files() decides on the files of earlier attempts. */
static int inherit_step(void *context, const struct commit_step *step, struct error *err)
{
	struct lake_commit *commit = context;
	struct commit_id commit_id;

	if (commit_id_parse(&commit_id, step->name) &&
	    json_array_has(commit->decision.commit_ids, commit_id.text))
		return 0;
	return commit_plan_add_step(&commit->plan, step, err);
}

/* Only a run that writes all its rows again may follow an incomplete commit. */
static int resolve_incomplete_commit(struct lake_commit *commit, const struct lake_table *table,
				     enum lake_mode mode, const struct staged_files *staged,
				     struct error *err)
{
	const struct commit_plan *incomplete = &table->incomplete_commit;
	struct rewritten_files rewritten = {
		.path_prefix = mode == LAKE_REPLACE ? table->shard_path : NULL,
		.staged = mode == LAKE_REPLACE_PARTITIONS ? staged : NULL,
	};

	if (!incomplete->spool.size)
		return 0;
	if (commit->decision.action == APPEND_SUPERSEDES &&
	    json_array_has(commit->decision.commit_ids, table->metadata.last_commit))
		return commit_plan_visit_steps(incomplete, STEP_REMOVE, 1, inherit_step, commit,
					       err);
	if (commit_plan_visit_steps(incomplete, STEP_PUBLISH, 1, check_rewritten, &rewritten, err) <
	    0)
		return -1;
	return commit_plan_visit_steps(incomplete, STEP_REMOVE, 1, check_rewritten, &rewritten,
				       err);
}

static void record_partitions(struct table_metadata *next, enum lake_mode mode, json_t *written,
			      json_t *emptied)
{
	json_t *partitions = json_object(), *value;
	const char *path;

	next->change_count = next->change_count == METADATA_ABSENT ? 1 : next->change_count + 1;
	json_object_foreach(next->partitions, path, value) {
		json_int_t change = json_integer_value(value);

		if (llabs(change) >= next->change_count - PARTITION_RETENTION &&
		    (change < 0 || mode != LAKE_REPLACE))
			json_object_set(partitions, path, value);
	}
	json_object_foreach(emptied, path, value)
		json_object_set_new(partitions, path, json_integer(-next->change_count));
	json_object_foreach(written, path, value)
		json_object_set_new(partitions, path, json_integer(next->change_count));
	json_object_del(partitions, "");
	json_decref(next->partitions);
	next->partitions = partitions;
}

/* A file's name does not show the snapshot of the run that overwrote it. */
static void record_snapshots(struct table_metadata *next, const struct lake_request *request,
			     const struct staged_files *staged)
{
	json_t *snapshots = json_object(), *value;
	const char *name;

	if (request->mode == LAKE_REPLACE) {
		next->replace_snapshot = request->header->snapshot;
		next->replace_job_hash = staged->commit_id.job_hash;
	} else {
		json_object_foreach(next->file_snapshots, name, value)
			if (!staged_files_has_partition_of(staged, name))
				json_object_set(snapshots, name, value);
		json_object_foreach(staged->names, name, value)
			json_object_set_new(snapshots, name,
					    json_integer(request->header->snapshot));
	}
	json_decref(next->file_snapshots);
	next->file_snapshots = snapshots;
}

/* METADATA_ABSENT if the commit deletes an unknown number of rows. */
static int64_t compute_row_count(const struct lake_commit *commit,
				 const struct lake_request *request)
{
	const struct append_decision *decision = &commit->decision;
	int64_t old_count = table_metadata_get_row_count(&commit->next);
	int64_t added_count = (int64_t)request->trailer->rows;

	if (request->mode == LAKE_REPLACE)
		return added_count;
	if (old_count == METADATA_ABSENT || append_discards_files(decision))
		return old_count;
	if (decision->covers_last_batch && decision->superseded_row_count != METADATA_ABSENT)
		return old_count - decision->superseded_row_count + added_count;
	if (commit->deletions.file_count || decision->action == APPEND_SUPERSEDES)
		return METADATA_ABSENT;
	return old_count + added_count;
}

static void update_metadata(struct lake_commit *commit, const struct lake_request *request,
			    const struct staged_files *staged)
{
	struct table_metadata *next = &commit->next;
	json_t *redacted_columns = lake_request_merge_redactions(request, next);
	bool is_replace = request->mode == LAKE_REPLACE;

	next->row_count = compute_row_count(commit, request);
	if (request->ownership.owner) {
		free(next->owner);
		next->owner = xstrdup(request->ownership.owner);
	}
	if (request->mode != LAKE_APPEND)
		record_snapshots(next, request, staged);
	if (!append_discards_files(&commit->decision) &&
	    (staged->file_count || commit->deletions.file_count || is_replace)) {
		table_schema_update(&next->schema, request->header, is_replace);
		record_partitions(next, request->mode, staged->partitions,
				  commit->deletions.emptied_partitions);
	}
	json_decref(next->redacted_columns);
	next->redacted_columns = redacted_columns;
	free(next->last_commit);
	next->last_commit = xstrdup(staged->commit_id.text);
	metadata_array_prepend(&next->recent_commits, next->last_commit, MAX_RECENT_COMMITS);
}

static int plan_files(struct lake_commit *commit, const struct lake_table *table,
		      const struct lake_request *request, const struct staged_files *staged,
		      struct error *err)
{
	const struct append_decision *decision = &commit->decision;
	struct deletions *deletions = &commit->deletions;
	struct earlier_commits earlier = {.is_covered = decision->covers_last_batch};
	bool publishes = !append_discards_files(decision);

	if (decision->action == APPEND_SUPERSEDES)
		earlier.superseded = decision->commit_ids;
	else if (request->lists_committed_files)
		earlier.listed = decision->commit_ids;
	if (resolve_incomplete_commit(commit, table, request->mode, staged, err) < 0 ||
	    (publishes && commit_plan_add_all(&commit->plan, &staged->uploads, err) < 0) ||
	    deletions_plan_files(deletions, &commit->plan, table, request, staged, earlier, err) <
		    0)
		return -1;
	if (deletions->file_count && !request->header->dry_run &&
	    write_policy_check_row_count(&request->policy, request->trailer->rows, err) < 0)
		return -1;
	if (publishes && deletions->overwrite_count != staged->overwrite_count) {
		error_set(err, ERR_CONFLICT,
			  "another run has removed a file that this run was to overwrite");
		return error_add_hint(err, "this run has changed nothing: run it again");
	}
	if (swap_check_schema(table, request, deletions->file_count, err) < 0)
		return -1;
	/* append_decide_action() has checked an append. */
	if (request->mode == LAKE_APPEND || !request->requires_atomic_swap)
		return 0;
	return swap_plan_atomic(&commit->plan, table, request, staged, deletions, err);
}

static int check_delete_guard(const struct lake_table *table, const struct lake_request *request,
			      struct error *err)
{
	const struct delete_guard *guard = &request->delete_guard;
	uint64_t old_row_count;

	if (request->mode != LAKE_REPLACE || request->header->dry_run || !guard->max_delete ||
	    (guard->is_percentage && guard->limit >= 100))
		return 0;
	if (lake_count_rows(table, &old_row_count, err) < 0)
		return -1;
	return delete_guard_check_replace(guard, old_row_count, request->trailer->rows, err);
}

static int prepare_commit(struct lake_commit *commit, const struct lake_table *table,
			  const struct lake_request *request, const struct staged_files *staged,
			  struct error *err)
{
	commit->next = table_metadata_copy(&table->metadata);
	if (lake_commit_check_not_cancelled(&table->metadata, request, &staged->commit_id, err) <
		    0 ||
	    lake_request_check_table(request, table, err) < 0 ||
	    append_decide_action(&commit->decision, &commit->next, table, request, staged, err) < 0)
		return -1;
	if (commit->decision.action == APPEND_REWINDS)
		return 0;
	if (plan_files(commit, table, request, staged, err) < 0 ||
	    check_delete_guard(table, request, err) < 0)
		return -1;
	update_metadata(commit, request, staged);
	if (request->dry_run)
		return 0;
	return orphan_uploads_plan_removal(&commit->plan, &commit->next.cancelled_commits, table,
					   request, staged,
					   append_discards_files(&commit->decision), err);
}

static int apply_commit(const struct lake_commit *commit, struct lake_table *table,
			struct error *err)
{
	log_verbose("the commit is recorded");
	if (lake_apply_last_commit(table, &commit->plan, err) < 0)
		return error_add_hint(err,
				      "the commit is recorded, and the next run will complete it");
	if (commit->decision.action == APPEND_ABANDONS_SYNC) {
		error_set(
			err, ERR_RETRY,
			"the stream starts like the table's last batch, but has another fingerprint");
		return error_add_hint(err,
				      "no row was added: run it again to append it as a new sync");
	}
	if (!table->incomplete_commit.spool.size)
		return 0;
	error_set(err, ERR_RETRY,
		  "some of this run's uploads were removed before it published them");
	return error_add_hint(err, "run it again; a rule that aborts multipart uploads must allow "
				   "more time than a run takes");
}

/* Returns 1 if another run has replaced the metadata first. */
static int attempt_commit(struct lake_commit *commit, struct lake_table *table,
			  const struct lake_request *request, const struct staged_files *staged,
			  struct error *err)
{
	if (lake_table_read_metadata(table, err) < 0)
		return -1;
	/* The reply to the last attempt was lost, and another run has applied it since. */
	if (json_array_has(table->metadata.recent_commits, staged->commit_id.text))
		return 0;
	lake_commit_release(commit);
	if (lake_apply_last_commit(table, NULL, err) < 0)
		return -1;
	if (prepare_commit(commit, table, request, staged, err) < 0) {
		bool may_be_stale = err->kind == ERR_FAILED || err->kind == ERR_NOT_FOUND;

		return may_be_stale && has_metadata_changed(table) ? 1 : -1;
	}
	if (commit->decision.action == APPEND_REWINDS) {
		orphan_uploads_discard_staged(table, staged);
		return 0;
	}
	commit->may_be_recorded = true;
	if (lake_table_commit(table, &commit->next, &commit->plan, err) == 0)
		return apply_commit(commit, table, err);
	/* A run that cancels this one also removes the temporary file of its plan. */
	return err->kind == ERR_CONFLICT || err->kind == ERR_NOT_FOUND ? 1 : -1;
}

int lake_commit_publish(struct lake_commit *commit, struct lake_table *table,
			const struct lake_request *request, const struct staged_files *staged,
			struct error *err)
{
	if (request->dry_run)
		return prepare_commit(commit, table, request, staged, err);
	for (int attempt = 1;; attempt++) {
		int rc = attempt_commit(commit, table, request, staged, err);

		if (rc <= 0)
			return rc;
		if (attempt == MAX_ATTEMPTS)
			return error_add_hint(
				err, "other runs keep committing first: run this one again");
		log_verbose("another run has committed meanwhile");
		error_clear(err);
		int64_t delay = (int64_t)(get_random_bits() % 50) * attempt * MILLISECOND;
		if (interrupt_sleep(delay, err) < 0)
			return -1;
	}
}

void lake_commit_release(struct lake_commit *commit)
{
	table_metadata_release(&commit->next);
	commit_plan_release(&commit->plan);
	append_decision_release(&commit->decision);
	deletions_release(&commit->deletions);
	*commit = (struct lake_commit){0};
}
