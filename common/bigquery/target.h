/* The table that a batch is for. */
#pragma once
#include "bigquery/schema_plan.h"
#include "bigquery/table.h"

/* How often a change to the table may lose to someone else's. */
#define MAX_CONFLICT_RETRIES 100
/* Reports that this limit was reached. Returns -1. */
int bq_target_report_conflict_limit(struct error *err);

/* Starts as {0}. */
struct bq_target {
	struct bq_table_name name;
	struct bq_table table; /* as last fetched */
	json_t *commit_log;    /* borrowed during a commit; may be later than the table's labels */
	struct bq_schema_plan plan;
	json_t *new_labels; /* that the plan also needs, or NULL */
};

/* Fetches the table, and tells `bq` where jobs run and with which key. */
MUST_CHECK int bq_target_open(struct bq *bq, struct bq_target *target, const char *name,
			      struct error *err);
MUST_CHECK int bq_target_refresh(struct bq *bq, struct bq_target *target, struct error *err);
void bq_target_release(struct bq_target *target);

/* ownership_check() for the settings' owner. */
MUST_CHECK int bq_target_check_owner(const struct bq *bq, const struct bq_target *target,
				     struct error *err);
/* ownership_check_sharding() for a stream with that `shard_id`, which may be NULL. */
MUST_CHECK int bq_target_check_sharding(const struct bq *bq, const struct bq_target *target,
					const char *shard_id, bool stream_has_source_id,
					struct error *err);
/* Checks that the batch's state belongs to this very table, and fills in target->plan. Accepts the
 * casts that the settings allow, and those in the set `also_permitted`. */
MUST_CHECK int bq_target_plan(struct bq *bq, struct bq_target *target, const struct bq_batch *batch,
			      unsigned also_permitted, struct error *err);
/* Plans, then creates or changes the table to suit, also if other runs do so meanwhile. For a batch
 * without rows it starts no job. In a dry run it only shows the plan. */
MUST_CHECK int bq_target_prepare(struct bq *bq, struct bq_target *target,
				 const struct bq_batch *batch, struct error *err);
/* Patches the table unless it has changed since it was fetched. Either way it is fetched anew;
 * returns 1 if the patch was made, else 0, or -1. Takes ownership of `patch`. */
MUST_CHECK int bq_target_patch(struct bq *bq, struct bq_target *target, json_t *patch,
			       struct error *err);
/* Sets the receipt's status (RECEIPT_DRY_RUN in a dry run), its target and "bytes_billed". */
void bq_target_report(struct bq *bq, const struct bq_target *target, struct receipt *receipt,
		      enum receipt_status status);
