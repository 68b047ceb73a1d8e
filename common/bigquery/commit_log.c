#include "bigquery/commit_log.h"

#include "base/calendar.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/random.h"
#include "base/text.h"
#include "protocol/write_policy.h"

#include <ctype.h>
#include <inttypes.h>

#define PREFIX "diffsync_at_" /* of the entries that commits change */
#define NEWEST PREFIX "newest"
#define BARRIER PREFIX "barrier"
#define APPENDED PREFIX "appended"
#define EXTERNAL PREFIX "foreign"
#define BATCH PREFIX "batch"	    /* the last batch */
#define RUN PREFIX "run"	    /* of the last batch */
#define SLOT PREFIX "partition_"    /* SNAPSHOT_PARTITION, for the partitions replaced last */
#define POSITION PREFIX "position_" /* how far a source has been appended */
#define SHARD PREFIX "shard_"	    /* DIGEST_NEWEST_BARRIER_APPENDED, for the latest shards */
#define CLEARED "none" /* the value of a removed entry, since a job cannot remove a label */
#define EPOCH "diffsync_ledger" /* random, so that a new commit log reuses no job id */
#define SEQUENCE "diffsync_sequence"
#define CHECKED "diffsync_checked"
#define PROJECT "diffsync_project"

#define SLOTS 16
#define SHARD_SLOTS 32
#define SHARD_DIGEST_LENGTH 10
#define MAX_LABELS 64
#define JOB_RETENTION (150 * DAY) /* six months, less a margin */

static void set_number(json_t *labels, const char *name, int64_t value)
{
	json_object_set_new(labels, name, json_sprintf("%" PRId64, value));
}

static void copy_labels(json_t *to, json_t *from, const char *prefix)
{
	const char *name;
	json_t *value;

	json_object_foreach(from, name, value)
		if (text_starts_with(name, prefix))
			json_object_set(to, name, value);
}

static char *format_project_label(char label[COMMIT_LOG_LABEL_BUFFER_SIZE], const char *project)
{
	snprintf(label, COMMIT_LOG_LABEL_BUFFER_SIZE, "%s", project);
	for (char *c = label; *c; c++)
		if (!islower((unsigned char)*c) && !isdigit((unsigned char)*c) && *c != '-')
			*c = '_';
	return label;
}

json_t *bq_commit_log_new(const struct bq *bq, bool complete)
{
	char project[COMMIT_LOG_LABEL_BUFFER_SIZE];
	json_t *labels = json_pack(
		"{so ss ss ss}", EPOCH, json_sprintf("%016" PRIx64, get_random_bits()), SEQUENCE,
		"0", CHECKED, "0", PROJECT, format_project_label(project, bq->project));

	if (complete)
		set_number(labels, CHECKED, time_get_now());
	return labels;
}

/* A digest that fits in a label. */
static char *compute_short_digest(char digest[COMMIT_LOG_LABEL_BUFFER_SIZE], const char *text)
{
	char hex[SHA256_HEX_BUFFER_SIZE];

	snprintf(digest, COMMIT_LOG_LABEL_BUFFER_SIZE, "%.24s",
		 compute_sha256_hex(hex, text, strlen(text)));
	return digest;
}

/* The entries that a shard keeps in its own slot. Those of the table apply to every shard. */
enum { SHARD_NEWEST, SHARD_BARRIER, SHARD_APPENDED, SHARD_ENTRY_COUNT };
static const char *const shard_entries[SHARD_ENTRY_COUNT] = {NEWEST, BARRIER, APPENDED};

struct shard_slot {
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE];
	const char *value; /* NULL if the slot is free */
	int64_t snapshots[SHARD_ENTRY_COUNT];
};

static struct shard_slot read_shard_slot(const json_t *labels, int index)
{
	struct shard_slot slot = {0};

	snprintf(slot.name, sizeof(slot.name), SHARD "%d", index);
	const char *text = json_get_text(labels, slot.name),
		   *rest = text ? strchr(text, '_') : NULL;
	slot.value = rest ? text : NULL;
	for (size_t i = 0; i < SHARD_ENTRY_COUNT; i++) {
		int64_t snapshot = 0;
		bool is_set = rest && parse_int64(rest + 1, strcspn(rest + 1, "_"), &snapshot);

		slot.snapshots[i] = is_set && snapshot > 0 ? snapshot : INT64_MIN;
		rest = rest ? strchr(rest + 1, '_') : NULL;
	}
	return slot;
}

static bool is_slot_of_shard(const struct shard_slot *slot, const char *shard_id)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];

	return slot->value && strncmp(slot->value, compute_short_digest(digest, shard_id),
				      SHARD_DIGEST_LENGTH) == 0;
}

bool bq_commit_log_has_shards(const json_t *labels)
{
	for (int i = 0; i < SHARD_SLOTS; i++)
		if (read_shard_slot(labels, i).value)
			return true;
	return false;
}

struct bq_commit_log bq_commit_log_parse_shard(json_t *labels, const char *shard_id)
{
	int64_t snapshots[SHARD_ENTRY_COUNT];

	for (size_t i = 0; i < SHARD_ENTRY_COUNT; i++)
		snapshots[i] = json_get_int(labels, shard_entries[i], INT64_MIN);
	for (int index = 0; index < SHARD_SLOTS; index++) {
		struct shard_slot slot = read_shard_slot(labels, index);

		if (shard_id && !is_slot_of_shard(&slot, shard_id))
			continue;
		for (size_t i = 0; i < SHARD_ENTRY_COUNT; i++)
			snapshots[i] = MAX(snapshots[i], slot.snapshots[i]);
	}
	return (struct bq_commit_log){
		.labels = labels,
		.epoch = json_get_text(labels, EPOCH),
		.shard_id = shard_id,
		.sequence = json_get_int(labels, SEQUENCE, -1),
		.checked_at = json_get_int(labels, CHECKED, 0),
		.newest_snapshot = snapshots[SHARD_NEWEST],
		.barrier_snapshot = snapshots[SHARD_BARRIER],
		.appended_snapshot = snapshots[SHARD_APPENDED],
		.external_snapshot = json_get_int(labels, EXTERNAL, INT64_MIN),
	};
}

struct bq_commit_log bq_commit_log_parse(json_t *labels)
{
	return bq_commit_log_parse_shard(labels, NULL);
}

/* The shard's own slot, else a free one, else that with the oldest snapshot. */
static struct shard_slot choose_shard_slot(const struct bq_commit_log *commit_log)
{
	struct shard_slot chosen = read_shard_slot(commit_log->labels, 0);

	for (int index = 0; index < SHARD_SLOTS; index++) {
		struct shard_slot slot = read_shard_slot(commit_log->labels, index);

		if (is_slot_of_shard(&slot, commit_log->shard_id))
			return slot;
		if (slot.snapshots[SHARD_NEWEST] < chosen.snapshots[SHARD_NEWEST])
			chosen = slot;
	}
	return chosen;
}

void bq_commit_log_confine_to_shard(json_t *entries, const struct bq_commit_log *commit_log)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];
	struct buf value = {0};

	if (!commit_log->shard_id)
		return;
	struct shard_slot slot = choose_shard_slot(commit_log);
	bool is_own = is_slot_of_shard(&slot, commit_log->shard_id);
	buf_add(&value, compute_short_digest(digest, commit_log->shard_id), SHARD_DIGEST_LENGTH);
	for (size_t i = 0; i < SHARD_ENTRY_COUNT; i++) {
		const char *name = shard_entries[i];
		int64_t snapshot = is_own ? slot.snapshots[i] : 0;

		if (json_get_member(entries, name))
			snapshot = json_get_int(entries, name, 0);
		buf_printf(&value, "_%" PRId64, MAX(snapshot, 0));
		json_object_del(entries, name);
		/* The snapshots of an evicted shard apply to all. */
		if (!is_own &&
		    slot.snapshots[i] > json_get_int(commit_log->labels, name, INT64_MIN))
			set_number(entries, name, slot.snapshots[i]);
	}
	json_object_set_new(entries, slot.name, json_string(buf_get_text(&value)));
	buf_release(&value);
}

json_t *bq_commit_log_read(const struct bq_table *table)
{
	struct bq_commit_log checkpoint = bq_commit_log_parse(table->labels);

	if (!checkpoint.epoch || checkpoint.sequence < 0)
		return NULL;
	json_t *labels = json_object();
	copy_labels(labels, table->labels, "diffsync_");
	return labels;
}

bool bq_commit_log_includes(const struct bq_commit_log *commit_log,
			    const struct bq_commit_log *other)
{
	return commit_log->epoch && other->epoch && strcmp(commit_log->epoch, other->epoch) == 0 &&
	       commit_log->sequence >= other->sequence;
}

int bq_commit_log_check_project(const struct bq *bq, const struct bq_table *table,
				struct error *err)
{
	const char *theirs = json_get_text(table->labels, PROJECT);
	char ours[COMMIT_LOG_LABEL_BUFFER_SIZE];

	if (!json_get_member(table->labels, EPOCH) || !theirs ||
	    strcmp(theirs, format_project_label(ours, bq->project)) == 0)
		return 0;
	error_set(err, ERR_FAILED, "the table's commits run in project '%s', not '%s'", theirs,
		  bq->project);
	error_add_hint(err, "give every run on this table the same --billing-project");
	return error_add_hint(
		err, "to change it, stop all runs, then: bq update --clear_label " EPOCH " '%s'",
		table->id);
}

int bq_commit_log_check_capacity(const struct bq_commit_log *commit_log, json_t *entries,
				 const struct bq_table *table, struct error *err)
{
	json_t *labels = json_copy(commit_log->labels);

	json_object_update(labels, table->labels);
	size_t before = json_object_size(labels);
	json_object_update(labels, entries);
	size_t after = json_object_size(labels);
	json_decref(labels);
	if (after <= MAX_LABELS || after == before)
		return 0;
	error_set(err, ERR_FAILED, "to record this commit it needs %zu labels, and can have %d",
		  after, MAX_LABELS);
	return error_add_hint(
		err, "remove some with 'bq update --clear_label': your own, or the " POSITION
		     "* of a source that no longer appends; or load another table");
}

char *bq_commit_log_format_position_label(char name[COMMIT_LOG_LABEL_BUFFER_SIZE],
					  const char *identity)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];

	stpcpy(stpcpy(name, POSITION), compute_short_digest(digest, identity));
	return name;
}

const char *bq_commit_log_find_position(json_t *labels)
{
	const char *name;
	json_t *value;

	json_object_foreach(labels, name, value)
		if (text_starts_with(name, POSITION) && !json_has_text(labels, name, CLEARED))
			return name;
	return NULL;
}

char *bq_commit_log_get_next_job_id(const struct bq_commit_log *commit_log,
				    const struct bq_table *table)
{
	/* A copy of a table has the same labels, but must have its own sequence. */
	char *identity =
		xasprintf("%s %" PRId64 " %s", table->id, table->created_ms, commit_log->epoch);
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];
	char *id = xasprintf("diffsync_commit_%s_%" PRId64, compute_short_digest(digest, identity),
			     commit_log->sequence + 1);

	free(identity);
	return id;
}

void bq_commit_log_advance(struct bq_commit_log *commit_log, const struct bq_job *job)
{
	if (job->state == BQ_JOB_SUCCEEDED)
		copy_labels(commit_log->labels, job->labels, PREFIX);
	set_number(commit_log->labels, SEQUENCE, commit_log->sequence + 1);
	*commit_log = bq_commit_log_parse_shard(commit_log->labels, commit_log->shard_id);
}

void bq_commit_log_confirm(struct bq_commit_log *commit_log)
{
	commit_log->checked_at = time_get_now();
	set_number(commit_log->labels, CHECKED, commit_log->checked_at);
}

bool bq_commit_log_is_checkpoint_expired(const struct bq_commit_log *commit_log)
{
	return commit_log->checked_at < time_get_now() - JOB_RETENTION;
}

int bq_commit_log_hint_restart(const struct bq_table_name *name, const char *when,
			       struct error *err)
{
	return error_add_hint(err,
			      "%s, stop all runs, then: bq update --set_label " EPOCH ":%016" PRIx64
			      " --set_label " CHECKED ":%" PRId64 " '%s:%s.%s'",
			      when, get_random_bits(), time_get_now(), name->project, name->dataset,
			      name->table);
}

bool bq_commit_log_has_batch(const struct bq_commit_log *commit_log, const char *id)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];

	return json_has_text(commit_log->labels, BATCH, compute_short_digest(digest, id));
}

void bq_commit_log_add_external(json_t *entries, const struct bq_commit_log *commit_log,
				int64_t snapshot)
{
	set_number(entries, EXTERNAL, MAX(commit_log->external_snapshot, snapshot));
}

void bq_commit_log_add_run(json_t *entries, const char *run)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];

	json_object_set_new(entries, RUN,
			    json_string(run ? compute_short_digest(digest, run) : "none"));
}

bool bq_commit_log_ends_with_run(const struct bq_commit_log *commit_log, const char *run)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];

	return run && json_has_text(commit_log->labels, RUN, compute_short_digest(digest, run));
}

void bq_commit_log_add_unversioned(json_t *entries, const struct bq_commit_log *commit_log,
				   int64_t snapshot)
{
	set_number(entries, APPENDED, MAX(commit_log->appended_snapshot, snapshot));
}

int64_t bq_commit_log_get_latest_snapshot(const struct bq_commit_log *commit_log)
{
	return MAX(commit_log->newest_snapshot, commit_log->barrier_snapshot);
}

/* Replacing one partition raises BARRIER but not NEWEST. */
bool bq_commit_log_has_appended_history(const struct bq_commit_log *commit_log)
{
	return bq_commit_log_find_position(commit_log->labels) &&
	       commit_log->appended_snapshot >=
		       MIN(commit_log->barrier_snapshot, commit_log->newest_snapshot);
}

bool bq_commit_log_ends_with_append(const struct bq_commit_log *commit_log)
{
	return commit_log->appended_snapshot >= bq_commit_log_get_latest_snapshot(commit_log);
}

int bq_commit_log_hint_append(const struct bq_commit_log *commit_log,
			      const struct bq_table_name *name, const char *when, struct error *err)
{
	return error_add_hint(err, "%s: bq update --set_label " APPENDED ":%" PRId64 " '%s:%s.%s'",
			      when, bq_commit_log_get_latest_snapshot(commit_log), name->project,
			      name->dataset, name->table);
}

/* Takes the partition's own slot, else the oldest, whose snapshot then counts for all partitions.
 * Returns the snapshot that the slot had. */
static int64_t assign_partition_slot(const struct bq_commit_log *commit_log, const char *partition,
				     int64_t snapshot, json_t *entries)
{
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE], chosen[COMMIT_LOG_LABEL_BUFFER_SIZE] = "";
	int64_t had = INT64_MAX;
	bool is_own = false;

	for (int i = 0; i < SLOTS && !is_own; i++) {
		snprintf(name, sizeof(name), SLOT "%d", i);
		const char *text = json_get_text(commit_log->labels, name),
			   *rest = text ? strchr(text, '_') : NULL;
		int64_t time = INT64_MIN;

		if (rest && parse_int64(text, (size_t)(rest - text), &time))
			is_own = strcmp(rest + 1, partition) == 0;
		if (is_own || time <= had) {
			had = time;
			stpcpy(chosen, name);
		}
	}
	json_object_set_new(entries, chosen, json_sprintf("%" PRId64 "_%s", snapshot, partition));
	if (!is_own && had > commit_log->newest_snapshot)
		set_number(entries, NEWEST, had);
	return is_own ? had : INT64_MIN;
}

static int check_snapshot_conflict(const struct bq_commit_log *commit_log,
				   struct snapshot_conflict conflict, struct error *err)
{
	int64_t snapshot = conflict.snapshot;
	char ours[TIME_BUFFER_SIZE];

	if (snapshot < conflict.later_snapshot)
		return write_policy_reject_snapshot(conflict, err);
	if (!bq_commit_log_is_checkpoint_expired(commit_log) ||
	    snapshot >= time_get_now() - JOB_RETENTION)
		return 0;
	if (conflict.lag_hint)
		return write_policy_reject_snapshot(conflict, err);
	error_set(err, ERR_CONFLICT,
		  "these rows were read at %s, too long ago to tell whether "
		  "a later run has replaced them",
		  format_timestamp(ours, snapshot));
	return error_add_hint(err, "no row was changed; run the whole pipeline again");
}

/* A rebuild yields to an overlapping run, but not to a snapshot that only a clock or a lag has
 * made later, which is ERR_RETRY. */
static int plan_rebuild(const struct bq_commit_log *commit_log, json_t *entries,
			struct snapshot_conflict rows, struct error *err)
{
	static const char *const prefixes[] = {APPENDED, EXTERNAL, SLOT, POSITION, SHARD};
	const char *name;
	json_t *value;

	rows.later_snapshot = bq_commit_log_get_latest_snapshot(commit_log);
	if (check_snapshot_conflict(commit_log, rows, err) < 0 && err->kind != ERR_RETRY)
		return -1;
	error_clear(err);
	set_number(entries, NEWEST, rows.snapshot);
	set_number(entries, BARRIER, rows.snapshot);
	if (commit_log->shard_id) {
		json_object_set_new(entries, APPENDED, json_string(CLEARED));
		return 0;
	}
	json_object_foreach(commit_log->labels, name, value)
		for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
			if (text_starts_with(name, prefixes[i]))
				json_object_set_new(entries, name, json_string(CLEARED));
	return 0;
}

static int plan_write(const struct bq_commit_log *commit_log, json_t *entries,
		      enum commit_kind kind, const char *partition, struct snapshot_conflict rows,
		      struct error *err)
{
	int64_t snapshot = rows.snapshot;
	int64_t newest = commit_log->newest_snapshot, barrier = commit_log->barrier_snapshot;
	int64_t limit = barrier;

	if (kind == COMMIT_REPLACE)
		limit = MAX(limit, newest);
	else if (kind != COMMIT_APPEND)
		limit = MAX(limit, commit_log->appended_snapshot);
	if (kind == COMMIT_DELETE)
		limit = MAX(limit, commit_log->external_snapshot);
	/* Partitions are often replaced side by side, and must not reject one another. */
	if (*partition) {
		int64_t previous = assign_partition_slot(commit_log, partition, snapshot, entries);

		limit = MAX(newest, previous);
	} else {
		set_number(entries, NEWEST, MAX(newest, snapshot));
	}
	if (kind == COMMIT_DELETE || kind == COMMIT_REPLACE)
		set_number(entries, BARRIER, MAX(barrier, snapshot));
	if (kind == COMMIT_APPEND)
		bq_commit_log_add_unversioned(entries, commit_log, snapshot);
	rows.later_snapshot = limit;
	return check_snapshot_conflict(commit_log, rows, err);
}

json_t *bq_commit_log_plan_commit(const struct bq_commit_log *commit_log, enum commit_kind kind,
				  const char *partition, const char *id,
				  struct snapshot_conflict rows, struct error *err)
{
	char digest[COMMIT_LOG_LABEL_BUFFER_SIZE];
	json_t *entries = json_pack("{ss}", BATCH, compute_short_digest(digest, id));
	int rc = kind == COMMIT_REBUILD
			 ? plan_rebuild(commit_log, entries, rows, err)
			 : plan_write(commit_log, entries, kind, partition, rows, err);

	if (rc == 0)
		return entries;
	json_decref(entries);
	return NULL;
}
