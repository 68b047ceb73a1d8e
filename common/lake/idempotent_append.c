#include "lake/idempotent_append.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"
#include "lake/swap.h"

#include <inttypes.h>

#define MAX_HISTORY 100

typedef char hash_text[sizeof("0123456789abcdef")];

/* Takes ownership of `value`. */
static void hash_json(hash_text hash, json_t *value)
{
	char *text = require_allocation(json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS));

	snprintf(hash, sizeof(hash_text), "%016" PRIx64, lake_hash_text(text));
	free(text);
	json_decref(value);
}

static void hash_position(hash_text hash, const struct header *header,
			  const struct position *position)
{
	if (header->settled_column)
		hash_json(hash, json_pack("[s? b]", position ? position->value : NULL,
					  position && position->rereads_value));
	else
		hash_json(hash, json_pack("[o?]", position_to_json(position)));
}

static bool covers_batch(const struct append_range *range, const struct sync_entry *batch)
{
	return batch->digest && strstr(range->digests, batch->digest);
}

enum append_action append_classify_range(const struct sync_entry *last_batch,
					 const struct append_range *range)
{
	if (!last_batch || text_is_equal(last_batch->end_hash, range->start_hash))
		return APPEND_NEW;
	bool has_same_start = text_is_equal(last_batch->start_hash, range->start_hash);
	bool has_same_end = text_is_equal(last_batch->end_hash, range->end_hash);
	bool has_earlier_start = json_array_has(last_batch->previous_positions, range->start_hash);

	if (has_same_start && (range->follows_incomplete_commit ||
			       (covers_batch(range, last_batch) && !has_same_end)))
		return APPEND_SUPERSEDES;
	/* Only a stream that begins where the incomplete batch did can supersede it. */
	if (has_earlier_start && range->follows_incomplete_commit && last_batch->start_position)
		return APPEND_REWINDS;
	return has_same_start || has_earlier_start ? APPEND_ALREADY_COMMITTED : APPEND_REJECTED;
}

/* Returns 1 if the staged files can overwrite those of `batch` atomically, or 0, or -1. */
static int can_supersede_atomically(const struct lake_table *table,
				    const struct lake_request *request,
				    const struct staged_files *staged,
				    const struct sync_entry *batch, struct error *err)
{
	const struct earlier_commits earlier = {.superseded = batch->attempts, .is_covered = true};
	struct deletions deletions = {0};
	struct commit_plan plan = {0};
	struct error ignored = {0};
	int rc = deletions_plan_files(&deletions, &plan, table, request, staged, earlier, err);

	/* Without a file of the batch to overwrite, its rows would be added again. */
	if (rc == 0)
		rc = deletions.file_count &&
		     swap_plan_atomic(&plan, table, request, staged, &deletions, &ignored) == 0;
	deletions_release(&deletions);
	commit_plan_release(&plan);
	return rc;
}

/* Sets the other members of `decision` from its action. */
static int complete_decision(struct append_decision *decision, const struct sync_entry *last_batch,
			     const struct append_range *range, const struct sync_state *state,
			     struct error *err)
{
	switch (decision->action) {
	case APPEND_SUPERSEDES:
		decision->commit_ids = json_incref(last_batch->attempts);
		decision->covers_last_batch = covers_batch(range, last_batch);
		decision->superseded_row_count = last_batch->row_count;
		return 0;
	case APPEND_ALREADY_COMMITTED:
		decision->commit_ids = json_incref(last_batch->attempts);
		decision->position = position_from_json(last_batch->end_position);
		decision->has_more = !text_is_equal(last_batch->end_hash, range->end_hash);
		log_note(
			"an earlier run has appended rows past the state's position, so this one only "
			"brings the state up to the table%s",
			decision->has_more ? "; the next run continues from there" : "");
		return 0;
	case APPEND_REWINDS:
		decision->position = position_from_json(last_batch->start_position);
		decision->has_more = true;
		log_note(
			"the last commit lost some of its uploads, so this run only rewinds the state "
			"to that commit's start position; the next run sends its rows again");
		return 0;
	case APPEND_REJECTED:
		error_set(err, ERR_FAILED,
			  "the state's position is not one that this sync has appended up to, so "
			  "rows could be added twice");
		err->reason = REASON_NEEDS_RESYNC;
		return error_add_hint(
			err, "if you moved it on purpose, give --allow-repeats once; " RESTART_HINT,
			sync_state_get_url(state));
	default:
		return 0;
	}
}

static int check_no_concurrent_append(const struct lake_table *table, const char *key,
				      struct error *err)
{
	json_t *syncs = table_metadata_syncs_to_json(&table->metadata);
	bool is_unchanged =
		json_equal(json_object_get(syncs, key), json_object_get(table->initial_syncs, key));

	json_decref(syncs);
	if (is_unchanged)
		return 0;
	error_set(err, ERR_CONFLICT, "another run of this sync has committed first");
	return error_add_hint(err, "nothing is lost: the next run continues from there");
}

static int compare_with_last_batch(struct append_decision *decision, const struct lake_table *table,
				   const struct lake_request *request,
				   const struct staged_files *staged,
				   const struct sync_entry *last_batch,
				   const struct append_range *range, struct error *err)
{
	if (check_no_concurrent_append(table, last_batch->key, err) < 0)
		return -1;
	if (request->allow_repeats && !range->follows_incomplete_commit)
		return 0;
	if (lake_check_snapshot_order(request->header, last_batch->snapshot, err) < 0)
		return -1;
	decision->action = append_classify_range(last_batch, range);
	if (decision->action == APPEND_SUPERSEDES && !range->follows_incomplete_commit) {
		int is_atomic = can_supersede_atomically(table, request, staged, last_batch, err);

		if (is_atomic < 0)
			return -1;
		if (!is_atomic)
			decision->action = APPEND_ALREADY_COMMITTED;
	}
	return complete_decision(decision, last_batch, range, request->header->state, err);
}

/* After a replace, every file with one of these commit ids has this batch's rows. */
static void add_inherited_commit_ids(json_t **attempts, const struct staged_files *staged)
{
	const char *name;
	json_t *unique_name;
	struct commit_id commit_id;

	json_object_foreach(staged->names, name, unique_name)
		if (json_is_string(unique_name) && commit_id_parse(&commit_id, name) &&
		    !json_array_has(*attempts, commit_id.text))
			metadata_array_prepend(attempts, commit_id.text, SIZE_MAX);
}

/* The caller sets `key`. `last_batch` may be NULL. */
static struct sync_entry make_sync_entry(const struct lake_request *request,
					 const struct staged_files *staged,
					 const struct append_decision *decision,
					 const struct sync_entry *last_batch,
					 const struct append_range *range)
{
	const struct position *start = sync_state_get_position(request->header->state);
	struct sync_entry entry = {
		.start_hash = xstrdup(range->start_hash),
		.end_hash = xstrdup(range->end_hash),
		.end_position = position_to_json(request->trailer->position),
		.commit_id = xstrdup(staged->commit_id.text),
		.snapshot = request->header->snapshot,
		.row_count = (int64_t)request->trailer->rows,
		.attempts = decision->covers_last_batch ? json_incref(decision->commit_ids) : NULL,
	};

	if (request->header->settled_column)
		entry.start_position = start ? position_to_json(start) : json_pack("{sn}", "value");
	if (*range->digests)
		entry.digest = xstrndup(range->digests, strcspn(range->digests, " "));
	if (request->mode == LAKE_REPLACE)
		add_inherited_commit_ids(&entry.attempts, staged);
	/* An overwritten file has the commit id of the first attempt, so none may be dropped. */
	metadata_array_prepend(&entry.attempts, entry.commit_id, SIZE_MAX);
	if (!last_batch)
		return entry;
	const char *previous = decision->action == APPEND_SUPERSEDES ? last_batch->end_hash
								     : last_batch->start_hash;
	entry.previous_positions = json_incref(last_batch->previous_positions);
	if (previous)
		metadata_array_prepend(&entry.previous_positions, previous, MAX_HISTORY);
	return entry;
}

/* A run without a state records no position, so any row of its source may be in the table. */
static int check_not_copied(const struct table_metadata *metadata,
			    const struct lake_request *request, struct error *err)
{
	const char *source = request->header->source;

	if (request->allow_repeats || !source || !json_array_has(metadata->copied_sources, source))
		return 0;
	error_set(
		err, ERR_FAILED,
		"the table has rows of %s from a run without a state, which this sync could add again",
		source);
	err->reason = REASON_NEEDS_RESYNC;
	return error_add_hint(
		err, "if --since leaves those out, give --allow-repeats once; " RESTART_HINT,
		sync_state_get_url(request->header->state));
}

/* The key of a sync needs the end marker, so this compares only the job and the position. */
static bool is_retry_of(const struct header *header, const struct sync_entry *entry)
{
	struct commit_id commit_id;
	hash_text start_hash;

	hash_position(start_hash, header, sync_state_get_position(header->state));
	return text_is_equal(entry->start_hash, start_hash) && !entry->is_abandoned &&
	       commit_id_parse(&commit_id, entry->commit_id ?: "") &&
	       (commit_id.job_hash == lake_compute_job_hash(header, LAKE_APPEND, "") ||
		commit_id.job_hash == lake_compute_job_hash(header, LAKE_REPLACE, ""));
}

const json_t *append_find_retried_commits(const struct table_metadata *metadata,
					  const struct lake_request *request)
{
	if (request->mode != LAKE_APPEND || !request->header->state || request->allow_repeats)
		return NULL;
	for (size_t i = 0; i < metadata->sync_count; i++)
		if (is_retry_of(request->header, &metadata->syncs[i]))
			return metadata->syncs[i].attempts;
	return NULL;
}

/* After a reset with another fingerprint, the next run must not retry the old sync's batch. */
static void abandon_other_syncs(struct table_metadata *next, const struct header *header,
				const char *own_key)
{
	for (size_t i = 0; i < next->sync_count; i++)
		if (strcmp(next->syncs[i].key, own_key) != 0 &&
		    is_retry_of(header, &next->syncs[i]))
			next->syncs[i].is_abandoned = true;
}

static int decide_by_position(struct append_decision *decision, struct table_metadata *next,
			      const struct lake_table *table, const struct lake_request *request,
			      const struct staged_files *staged, struct error *err)
{
	const struct header *header = request->header;
	const struct trailer *trailer = request->trailer;
	hash_text key, start_hash, end_hash;

	/* Two sources can have one fingerprint and one target, but not one state. */
	hash_json(key, json_pack("[s? s? s? s*]", trailer->position->fingerprint,
				 header->state->url, header->source, header->shard_id));
	hash_position(start_hash, header, header->state->position);
	hash_position(end_hash, header, trailer->position);
	const struct sync_entry *last_batch = table_metadata_find_sync(next, key);
	const struct append_range range = {
		start_hash, end_hash, json_string_value(trailer->digests) ?: "",
		table->incomplete_commit.spool.size &&
			text_is_equal(table->metadata.last_sync_key, key)};

	if (!last_batch && check_not_copied(next, request, err) < 0)
		return -1;
	if (request->mode == LAKE_APPEND) {
		if (last_batch && compare_with_last_batch(decision, table, request, staged,
							  last_batch, &range, err) < 0)
			return -1;
		if (decision->action == APPEND_NEW && staged->overwrite_count) {
			decision->action = APPEND_ABANDONS_SYNC;
			abandon_other_syncs(next, header, key);
		}
	}
	bool is_idle = decision->action == APPEND_NEW && staged->file_count == 0 && last_batch &&
		       text_is_equal(last_batch->end_hash, end_hash);
	if (is_idle || append_discards_files(decision))
		return 0;
	struct sync_entry entry = make_sync_entry(request, staged, decision, last_batch, &range);
	entry.key = xstrdup(key);
	table_metadata_set_sync(next, entry);
	next->last_sync_key = xstrdup(key);
	return 0;
}

/* Without a position, only a saved stream that is sent again can be detected. */
static void decide_by_stream(struct append_decision *decision, struct table_metadata *next,
			     const struct lake_request *request, const struct staged_files *staged)
{
	json_t *partitions = json_object(), *file_count;
	const char *partition_path;
	hash_text hash;

	json_object_foreach(staged->partitions, partition_path, file_count)
		json_object_set_new(partitions, partition_path, json_true());
	hash_json(hash,
		  json_pack("[s I I o]", request->header->run, (json_int_t)request->trailer->rows,
			    (json_int_t)staged->byte_count + (json_int_t)staged->omitted_byte_count,
			    partitions));
	json_t *commit_id = json_object_get(next->appended_streams, hash);
	if (commit_id && !request->allow_repeats) {
		decision->action = APPEND_ALREADY_COMMITTED;
		decision->commit_ids = json_pack("[O]", commit_id);
		log_note("this stream has already been appended");
		return;
	}
	json_t *streams = json_copy(next->appended_streams) ?: json_object();
	if (json_object_size(streams) >= MAX_HISTORY)
		json_object_del(streams, json_object_iter_key(json_object_iter(streams)));
	json_object_set_new(streams, hash, json_string(staged->commit_id.text));
	json_decref(next->appended_streams);
	next->appended_streams = streams;
}

int append_decide_action(struct append_decision *decision, struct table_metadata *next,
			 const struct lake_table *table, const struct lake_request *request,
			 const struct staged_files *staged, struct error *err)
{
	const char *source = request->header->source;

	free(next->last_sync_key);
	next->last_sync_key = NULL;
	if (request->mode == LAKE_REPLACE) {
		table_metadata_clear_syncs(next);
		json_decref(next->appended_streams);
		json_decref(next->copied_sources);
		next->appended_streams = next->copied_sources = NULL;
	}
	if (request->header->state && request->trailer->position)
		return decide_by_position(decision, next, table, request, staged, err);
	if (source && staged->file_count && !json_array_has(next->copied_sources, source))
		metadata_array_prepend(&next->copied_sources, source, MAX_HISTORY);
	if (request->mode == LAKE_APPEND)
		decide_by_stream(decision, next, request, staged);
	return 0;
}

bool append_discards_files(const struct append_decision *decision)
{
	return decision->action != APPEND_NEW && decision->action != APPEND_SUPERSEDES;
}

void append_decision_release(struct append_decision *decision)
{
	json_decref(decision->commit_ids);
	position_free(decision->position);
}
