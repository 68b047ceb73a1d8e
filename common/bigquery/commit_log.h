/* The commit log: what has been committed to a table, as a JSON object of labels.
 *
 * Every commit is one job, whose id holds the next number of the table's sequence, and whose labels
 * are the entries that it changes. BigQuery gives an id to one job only, so commits follow one
 * another without a lock, and a commit's entries are as atomic as its rows. The table's own labels
 * are a checkpoint, which may lag; the jobs that follow it complete the commit log.
 *
 * Jobs are retained for six months. A checkpoint that old may hide a commit: see
 * bq_commit_log_is_checkpoint_expired(). */
#pragma once
#include "bigquery/job.h"
#include "bigquery/table.h"
#include "protocol/write_policy.h"

#define COMMIT_LOG_LABEL_BUFFER_SIZE 64

/* Entries that other modules interpret. */
#define SOURCE_COLUMNS_LABEL "diffsync_at_columns_%d" /* bigquery/dropped_columns.h */
#define MERGE_KEY_LABEL "diffsync_at_key"	      /* bigquery/merge_key.h */

enum commit_kind { COMMIT_UPSERT, COMMIT_DELETE, COMMIT_APPEND, COMMIT_REPLACE, COMMIT_REBUILD };

/* Snapshots are INT64_MIN if absent. */
struct bq_commit_log {
	json_t *labels;		   /* the stored form, with the entries of other modules */
	const char *epoch;	   /* NULL if there is no log */
	const char *shard_id;	   /* that the snapshots apply to; NULL for the whole table */
	int64_t sequence;	   /* of the last job included, or -1 */
	int64_t checked_at;	   /* any later job started after this time */
	int64_t newest_snapshot;   /* of all commits, except those in a partition slot */
	int64_t barrier_snapshot;  /* the latest that removed rows */
	int64_t appended_snapshot; /* the latest whose rows may lack a row version */
	int64_t external_snapshot; /* the same, for a merge by --order-by */
};

/* The labels of a new log, to free. Not `complete` if the table may have had a log before. */
json_t *bq_commit_log_new(const struct bq *bq, bool complete);
/* Borrows `labels`, which may be NULL. */
struct bq_commit_log bq_commit_log_parse(json_t *labels);
/* The same without the snapshots of other shards. Borrows `shard_id`, which may be NULL. */
struct bq_commit_log bq_commit_log_parse_shard(json_t *labels, const char *shard_id);
bool bq_commit_log_has_shards(const json_t *labels);
/* The labels of the table's checkpoint, to free, or NULL. */
json_t *bq_commit_log_read(const struct bq_table *table);
/* Whether `commit_log` has the epoch of `other` and at least its sequence number. */
bool bq_commit_log_includes(const struct bq_commit_log *commit_log,
			    const struct bq_commit_log *other);
/* Job ids are unique only within a project, so all runs on a table must use the same one. */
MUST_CHECK int bq_commit_log_check_project(const struct bq *bq, const struct bq_table *table,
					   struct error *err);
/* Fails if the entries would leave no checkpoint possible: a table takes only so many labels. */
MUST_CHECK int bq_commit_log_check_capacity(const struct bq_commit_log *commit_log, json_t *entries,
					    const struct bq_table *table, struct error *err);
/* The id of the next commit to `table`, to free. */
char *bq_commit_log_get_next_job_id(const struct bq_commit_log *commit_log,
				    const struct bq_table *table);
/* Moves past that job, which is done. */
void bq_commit_log_advance(struct bq_commit_log *commit_log, const struct bq_job *job);
/* Records that no job has followed the last, as of now. */
void bq_commit_log_confirm(struct bq_commit_log *commit_log);
bool bq_commit_log_is_checkpoint_expired(const struct bq_commit_log *commit_log);
/* Hints at the command that makes the next run start a new commit log, and trust its state. */
int bq_commit_log_hint_restart(const struct bq_table_name *name, const char *when,
			       struct error *err);

/* Whether the batch with this id was the last to be committed. */
bool bq_commit_log_has_batch(const struct bq_commit_log *commit_log, const char *id);
/* The entries for a commit of that batch, to free; or NULL with ERR_CONFLICT if it would undo a
 * commit from a later snapshot. `partition` is "" unless one partition is replaced; `lag_hint` is
 * the header's. */
json_t *bq_commit_log_plan_commit(const struct bq_commit_log *commit_log, enum commit_kind kind,
				  const char *partition, const char *id,
				  struct snapshot_conflict rows, struct error *err);
/* The last step for a commit's entries: confines their snapshots to the log's shard, if any. */
void bq_commit_log_confine_to_shard(json_t *entries, const struct bq_commit_log *commit_log);
/* Adds that the commit merges rows without a snapshot time, so that no older delete may follow. */
void bq_commit_log_add_external(json_t *entries, const struct bq_commit_log *commit_log,
				int64_t snapshot);
/* Adds the run that commits, and whether it was the last to. */
void bq_commit_log_add_run(json_t *entries, const char *run);
bool bq_commit_log_ends_with_run(const struct bq_commit_log *commit_log, const char *run);
/* Adds that the commit's rows hold no snapshot time, so that no older merge may follow it. */
void bq_commit_log_add_unversioned(json_t *entries, const struct bq_commit_log *commit_log,
				   int64_t snapshot);
/* The latest snapshot that any commit has had, or INT64_MIN. */
int64_t bq_commit_log_get_latest_snapshot(const struct bq_commit_log *commit_log);
/* Whether a sync has appended by a cursor, and nothing has removed rows since. */
bool bq_commit_log_has_appended_history(const struct bq_commit_log *commit_log);

/* False if a merge or a replace has written since the last append. */
bool bq_commit_log_ends_with_append(const struct bq_commit_log *commit_log);
/* Hints at the command that makes that true. */
int bq_commit_log_hint_append(const struct bq_commit_log *commit_log,
			      const struct bq_table_name *name, const char *when,
			      struct error *err);
/* The name of the entry for the position of the source that `identity` stands for. */
char *bq_commit_log_format_position_label(char name[COMMIT_LOG_LABEL_BUFFER_SIZE],
					  const char *identity);
/* The name of one such entry, or NULL if no sync has appended by a cursor. */
const char *bq_commit_log_find_position(json_t *labels);
