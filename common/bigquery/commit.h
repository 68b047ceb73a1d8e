/* Committing a batch to its target, one run at a time: bigquery/commit_log.h tells how. */
#pragma once
#include "bigquery/commit_log.h"
#include "bigquery/target.h"

/* METHOD_FALLBACK once a job has failed under ON_FAILURE_FALL_BACK. */
enum commit_method { METHOD_PREFERRED, METHOD_FALLBACK };
/* The response to a job's permanent failure. */
enum job_failure_action { ON_FAILURE_ABORT, ON_FAILURE_FALL_BACK };

struct bq_commit {
	struct bq *bq;
	struct bq_target *target; /* just fetched */
	struct bq_batch *batch;
	enum commit_kind kind;
	/* Gives the configuration of the one job that commits, or NULL. What it learns from the
	 * table holds until that job runs: if another run commits first, it is called again. In a
	 * dry run it must start no job, and the table may not exist. */
	json_t *(*configure)(struct bq_commit *commit, struct error *err);
	void *context;
	const struct http_body *media; /* sent with the job if that is a load */

	/* For configure(), which may add to the entries. */
	struct bq_commit_log commit_log;
	json_t *entries;
	enum commit_method method;
	enum job_failure_action on_job_failure; /* set by configure() */

	enum bq_failure failure; /* valid after bq_commit() has failed */
};

/* Creates or changes the target as needed, and commits. Does nothing more if this batch was the
 * last to be committed, or has no rows and replaces nothing. A batch that would undo a later
 * one is ERR_CONFLICT. Adds the job and its counts to the receipt. */
MUST_CHECK int bq_commit(struct bq_commit *commit, struct error *err);
