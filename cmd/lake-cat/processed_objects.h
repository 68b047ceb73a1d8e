/* Which records have been read. No name or time can tell that: an object may arrive late, in an old
 * directory, and S3 dates it from the start of its upload. So the position describes each object:
 *   objects  fixed-width entries, sorted and run together: a hash of the name, a hash of the size
 *            and time, and the length and CRC of the records read (see `struct record_prefix`)
 *   seen     for objects without an entry, the hashes of name, size and time, sorted and run
 *            together: the oldest when entries do not fit, and all in a state of version 0.1.0
 *   missing  entries of objects that have vanished, most recent first, in case they return
 *   floor    objects from before this time are neither read nor recorded
 *   value    null; a time here is from `state-put --set`, and says where to start again */
#pragma once
#include "base/json.h"
#include "orphans.h"
#include "protocol/position.h"
#include "store/store.h"

#define MAX_PROCESSED_OBJECTS 500000

/* Every record of the object has been read before; only its length and CRC are needed. */
#define PREFIX_LENGTH_ALL UINT64_MAX

/* Starts as {0}. */
struct processed_objects {
	const char *saved_hashes, *saved_entries; /* borrowed from the state */
	size_t saved_hash_count, saved_entry_count;
	const char *saved_missing;
	struct known_object *known; /* the state's entries, missing or not, by name hash */
	size_t known_count;
	struct buf objects; /* of struct listed_object */
	int64_t min_time, next_min_time;
	bool is_local; /* set by the caller: the objects are files */
};

/* An object to read. */
struct read_task {
	size_t index;		      /* for processed_objects_set_prefix() */
	struct known_object *known;   /* the state's entry for this name, or NULL */
	uint64_t size;		      /* as listed */
	struct record_prefix skipped; /* was read before, if the object still starts with it */
};

/* `position` is NULL on a first run, which starts at `since`. With a `lookback` of 0 or more, the
 * next run skips what is older than that by now. */
MUST_CHECK int processed_objects_open(struct processed_objects *processed,
				      const struct position *position, int64_t since,
				      int64_t lookback, struct error *err);
/* Records an object. Returns 1 with `task` if it is to be read, or 0, or -1. */
MUST_CHECK int processed_objects_add(struct processed_objects *processed, const char *name,
				     const struct store_entry *entry, struct read_task *task,
				     struct error *err);
/* Records what a task has read. Threads may call it at once, after the last
 * processed_objects_add(). */
void processed_objects_set_prefix(struct processed_objects *processed, size_t index,
				  struct record_prefix prefix);
/* Records that the task's object no longer starts with `skipped`. */
void read_task_mark_rewritten(const struct read_task *task);
/* Whether the object continues no records under its own name, so that it may be a renamed one. */
bool read_task_is_new_content(const struct read_task *task);
/* Adds the records whose name has vanished since the last run, or now has other content. */
void processed_objects_list_orphans(struct processed_objects *processed, struct orphans *orphans);
struct position *processed_objects_to_position(struct processed_objects *processed,
					       const char *location);
void processed_objects_release(struct processed_objects *processed);
