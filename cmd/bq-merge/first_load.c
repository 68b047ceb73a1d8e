#include "first_load.h"

#include "bigquery/cast.h"
#include "bigquery/job.h"

/* A cast could make two keys one. */
static bool keeps_key_types(const struct bq_commit *commit)
{
	json_t *name;
	size_t i;

	json_array_foreach(commit->batch->key, i, name) {
		const json_t *from = bq_fields_find(commit->batch->fields, json_string_value(name));
		const json_t *to =
			bq_fields_find(commit->target->plan.fields, json_string_value(name));

		if (!bq_fields_have_same_type(from, to, false) ||
		    bq_cast_get_requirements(from, to) != CAST_EXACT)
			return false;
	}
	return true;
}

bool first_load_only_inserts(const struct bq_commit *commit)
{
	const struct bq_table *table = &commit->target->table;
	int64_t before = bq_batch_get_preceding_row_count(commit->batch, &commit->bq->settings);

	if (commit->method == METHOD_FALLBACK &&
	    bq_fields_have_required(commit->target->plan.fields))
		return false;
	return before > 0 && before == table->row_count && !table->has_streaming_buffer &&
	       keeps_key_types(commit) &&
	       bq_commit_log_ends_with_run(&commit->commit_log, commit->batch->receipt->state->run);
}

json_t *first_load_configure(struct bq_commit *commit)
{
	const struct bq_batch *batch = commit->batch;
	const struct bq_target *target = commit->target;
	struct buf select = {0};

	if (batch->staging.is_copyable && commit->method == METHOD_PREFERRED &&
	    bq_schema_plan_can_copy(&target->plan, batch)) {
		commit->on_job_failure = ON_FAILURE_FALL_BACK;
		bq_commit_log_add_unversioned(commit->entries, &commit->commit_log,
					      batch->snapshot);
		return bq_copy_config_new(bq_batch_get_table_references(batch), &target->name,
					  "WRITE_APPEND");
	}
	commit->on_job_failure = bq_fields_have_required(target->plan.fields) ? ON_FAILURE_FALL_BACK
									      : ON_FAILURE_ABORT;
	bq_batch_add_select(&select, commit->bq, batch, target->plan.fields);
	json_t *config = bq_query_config_new_with_destination(commit->bq, buf_get_text(&select),
							      &target->name, "WRITE_APPEND");
	buf_release(&select);
	return config;
}
