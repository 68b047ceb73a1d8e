#include "skipped_rows.h"

#include "base/calendar.h"
#include "base/number.h"
#include "bigquery/job.h"
#include "protocol/write_policy.h"

static bool may_lose_updates(const struct bq_commit *commit)
{
	const struct bq_batch *batch = commit->batch;
	int64_t latest_snapshot = bq_commit_log_get_latest_snapshot(&commit->commit_log);

	if (!batch->has_row_version || commit->bq->dry_run || batch->snapshot >= latest_snapshot)
		return false;
	/* Without a position, an older batch may be meant: an old export, or a saved stream. */
	return batch->receipt->position || latest_snapshot > time_get_now() ||
	       batch->staging.lag_hint;
}

int check_skipped_rows(const struct bq_commit *commit, const struct merge *m, struct error *err)
{
	struct buf sql = {0};
	json_t *reply = NULL;
	int64_t row_version;

	if (!may_lose_updates(commit))
		return 0;
	merge_add_skipped_rows_query(&sql, m);
	int rc = bq_query_run(commit->bq, buf_get_text(&sql), &reply, err);
	const char *text = bq_query_get_value(reply, 0, 0);
	if (rc == 0 && text && parse_int64(text, strlen(text), &row_version))
		rc = write_policy_reject_snapshot(bq_batch_describe_conflict(m->batch, row_version),
						  err);
	json_decref(reply);
	buf_release(&sql);
	return rc;
}
