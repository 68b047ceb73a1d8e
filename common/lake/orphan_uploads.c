#include "lake/orphan_uploads.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "cli/log.h"

#define MAX_RUN_AGE DAY
#define MAX_CANCELLED_COMMITS 200

struct orphan_scan {
	const struct lake_table *table;
	const struct lake_request *request;
	const struct staged_files *staged;
	bool discards_staged;
	struct commit_plan *plan;
	json_t *runs_to_cancel;		      /* a set of commit ids */
	struct commit_plan multipart_uploads; /* to discard unless another run is active */
	bool has_active_run;
};

/* Whether the run replaces all that `other` writes. Only the job hash identifies a run's shard. */
static bool replaces_rows_of(const struct lake_request *request, const struct commit_id *other)
{
	return request->mode == LAKE_REPLACE &&
	       (!request->header->shard_id ||
		other->job_hash == lake_compute_job_hash(request->header, LAKE_APPEND, ""));
}

static bool is_superseded(const struct lake_request *request, const struct staged_files *staged,
			  const struct commit_id *other)
{
	/* Appends without a state have nothing to do with each other. */
	bool is_rerun = other->job_hash == staged->commit_id.job_hash &&
			(request->mode != LAKE_APPEND || request->header->state);

	return ((replaces_rows_of(request, other) || is_rerun) &&
		other->snapshot <= staged->commit_id.snapshot) ||
	       other->started < time_get_now() - MAX_RUN_AGE;
}

static bool is_own_upload(const struct staged_files *staged, const struct commit_id *commit_id,
			  const char *id)
{
	return strcmp(commit_id->text, staged->commit_id.text) == 0 ||
	       (id && json_object_get(staged->upload_ids, id));
}

static bool is_run_file(const char *key)
{
	return strcmp(strrchr(key, '.') ?: "", RUN_FILE_SUFFIX) == 0;
}

/* A multipart upload that overwrites a file has that file's commit id, not its run's. So multipart
 * uploads are discarded only while no other run has a run file; these are listed last. */
static int visit_upload(void *context, const char *key, const char *id, struct error *err)
{
	struct orphan_scan *scan = context;
	const struct lake_table *table = scan->table;
	const struct staged_files *staged = scan->staged;
	struct commit_id commit_id;

	/* A directory inside this table may be another's. */
	if (!commit_id_parse(&commit_id, key) || commit_id.table_id != staged->commit_id.table_id)
		return 0;
	if (is_own_upload(staged, &commit_id, id)) {
		if (!is_run_file(key) &&
		    (!scan->discards_staged || strstr(basename(key), PLAN_SUFFIX)))
			return 0;
	} else if (!json_array_has(table->metadata.cancelled_commits, commit_id.text) &&
		   !json_array_has(table->metadata.recent_commits, commit_id.text)) {
		if (!is_superseded(scan->request, staged, &commit_id)) {
			scan->has_active_run |= is_run_file(key);
			return 0;
		}
		json_object_set_new(scan->runs_to_cancel, commit_id.text, json_true());
	}
	const struct commit_step step = {
		.kind = STEP_DISCARD, .name = key + strlen(table->root), .id = id};
	bool may_be_active = id && !is_own_upload(staged, &commit_id, id);
	return commit_plan_add_step(may_be_active ? &scan->multipart_uploads : scan->plan, &step,
				    err);
}

int orphan_uploads_plan_removal(struct commit_plan *plan, json_t **cancelled_commits,
				const struct lake_table *table, const struct lake_request *request,
				const struct staged_files *staged, bool discards_staged,
				struct error *err)
{
	struct orphan_scan scan = {.table = table,
				   .request = request,
				   .staged = staged,
				   .discards_staged = discards_staged,
				   .plan = plan,
				   .runs_to_cancel = json_object()};
	const char *commit_id;
	json_t *unused;

	if (upload_list(table->store, table->root, table->staging_prefix, visit_upload, &scan,
			err) < 0 &&
	    err->kind != ERR_INTERRUPTED) {
		log_note("cannot list the uploads of killed runs: %s%s%s", err->message,
			 *err->hint ? "; " : "", err->hint);
		error_clear(err);
		scan.has_active_run = true;
	}
	json_object_foreach(scan.runs_to_cancel, commit_id, unused)
		metadata_array_prepend(cancelled_commits, commit_id,
				       MAX_CANCELLED_COMMITS +
					       json_object_size(scan.runs_to_cancel));
	json_decref(scan.runs_to_cancel);
	int rc = scan.has_active_run ? 0 : commit_plan_add_all(plan, &scan.multipart_uploads, err);
	commit_plan_release(&scan.multipart_uploads);
	return rc < 0 ? -1 : interrupt_check(err);
}

static int discard_if_own(void *context, const char *key, const char *id, struct error *err)
{
	const struct orphan_scan *scan = context;
	struct commit_id commit_id;

	return commit_id_parse(&commit_id, key) && is_own_upload(scan->staged, &commit_id, id)
		       ? upload_discard(scan->table->store, key, id, err)
		       : 0;
}

void orphan_uploads_discard_staged(const struct lake_table *table,
				   const struct staged_files *staged)
{
	struct orphan_scan scan = {.table = table, .staged = staged};
	struct error err = {0};

	interrupt_reset();
	if (upload_list(table->store, table->root, table->staging_prefix, discard_if_own, &scan,
			&err) < 0)
		log_verbose("a later run will remove this one's uploads: %s", err.message);
}
