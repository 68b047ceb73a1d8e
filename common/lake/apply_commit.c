#include "lake/apply_commit.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "cli/log.h"
#include "lake/link_swap.h"

#include <unistd.h>

struct apply_progress {
	struct lake_table *table;
	atomic_bool has_missing_upload, cannot_discard;
};

static int publish_file(void *context, const struct commit_step *step, struct error *err)
{
	struct apply_progress *progress = context;
	char *key = lake_table_get_key(progress->table, step->name);
	struct upload upload = {.key = key,
				.unique_name = step->unique_name,
				.staging_prefix = progress->table->staging_prefix,
				.size = step->size,
				.id = xstrdup_or_null(step->id)};

	buf_add_text(&upload.tags, step->tags);
	int rc = upload_publish(progress->table->store, &upload, err);
	/* Another run may be halfway through publishing it. */
	if (rc < 0 && err->kind == ERR_NOT_FOUND && !progress->has_missing_upload &&
	    interrupt_sleep(SECOND / 2, err) == 0) {
		error_clear(err);
		rc = upload_publish(progress->table->store, &upload, err);
	}
	upload_release(&upload);
	free(key);
	if (rc < 0 && err->kind != ERR_NOT_FOUND)
		return error_wrap(err, "cannot publish '%s'", step->name);
	if (rc < 0)
		progress->has_missing_upload = true;
	error_clear(err);
	return 0;
}

static int remove_file(void *context, const struct commit_step *step, struct error *err)
{
	struct apply_progress *progress = context;
	char *key = lake_table_get_key(progress->table, step->name);
	int rc = store_delete(progress->table->store, key, err);

	/* Another thread may have removed its directory. */
	if (rc < 0 && err->kind == ERR_NOT_FOUND) {
		error_clear(err);
		rc = 0;
	}
	for (char *slash; store_is_files(progress->table->store) &&
			  (slash = strrchr(key + strlen(progress->table->root), '/'));) {
		*slash = '\0';
		if (rmdir(key) < 0)
			break;
	}
	free(key);
	return rc < 0 ? error_wrap(err, "cannot delete '%s'", step->name) : 0;
}

/* No query sees an orphan upload, and a later run will find it again. */
static int discard_upload(void *context, const struct commit_step *step, struct error *err)
{
	struct apply_progress *progress = context;
	char *key = lake_table_get_key(progress->table, step->name);

	if (!progress->cannot_discard &&
	    upload_discard(progress->table->store, key, step->id, err) < 0 &&
	    !atomic_exchange(&progress->cannot_discard, true))
		log_note("cannot remove the orphan upload '%s': %s", step->name, err->message);
	error_clear(err);
	free(key);
	return 0;
}

static int apply_plan(struct lake_table *table, const struct commit_plan *plan, const char *key,
		      struct error *err)
{
	struct apply_progress progress = {.table = table};

	if (link_swap_switch_files(table, plan, err) < 0 ||
	    commit_plan_visit_steps(plan, STEP_PUBLISH, table->jobs, publish_file, &progress, err) <
		    0)
		return -1;
	if (progress.has_missing_upload)
		return commit_plan_add_all(&table->incomplete_commit, plan, err);
	if (commit_plan_visit_steps(plan, STEP_REMOVE, table->jobs, remove_file, &progress, err) <
		    0 ||
	    link_swap_remove_old_data(table, plan, err) < 0 ||
	    commit_plan_visit_steps(plan, STEP_DISCARD, table->jobs, discard_upload, &progress,
				    err) < 0)
		return -1;
	return plan->spool.size ? store_delete(table->store, key, err) : 0;
}

static int spool_plan(void *plan, const char *data, size_t length, struct error *err)
{
	return spool_write(&((struct commit_plan *)plan)->spool, data, length, err);
}

/* Leaves `plan` empty if there is none. */
static int fetch_plan(struct lake_table *table, const char *key, struct commit_plan *plan,
		      struct error *err)
{
	if (store_read(table->store, key, spool_plan, plan, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return error_wrap(err, "cannot read the last commit's plan");
	error_clear(err);
	return 0;
}

int lake_apply_last_commit(struct lake_table *table, const struct commit_plan *known,
			   struct error *err)
{
	char *key = lake_table_get_plan_key(table, table->metadata.last_commit);
	struct commit_plan stored = {0};

	commit_plan_release(&table->incomplete_commit);
	if (!key)
		return 0;
	int rc = known ? 0 : fetch_plan(table, key, &stored, err);
	if (stored.spool.size)
		log_verbose("completing the last commit");
	if (rc == 0)
		rc = apply_plan(table, known ? known : &stored, key, err);
	commit_plan_release(&stored);
	/* Nothing was lost if another run has finished it, and a later one removed the files. */
	if (rc == 0 && table->incomplete_commit.spool.size &&
	    (rc = fetch_plan(table, key, &stored, err)) == 0 && stored.spool.size == 0)
		commit_plan_release(&table->incomplete_commit);
	commit_plan_release(&stored);
	free(key);
	return rc;
}
