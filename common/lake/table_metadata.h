/* The document that a commit replaces by compare-and-swap. Copies share their JSON members: replace
 * those, never modify them. Arrays of strings are newest first. Any pointer may be NULL. */
#pragma once
#include "lake/table_schema.h"

#define METADATA_ABSENT INT64_MIN /* an integer member that the document lacks */

/* The names of the members that shard.c moves. */
#define METADATA_REPLACE_SNAPSHOT "replaced"
#define METADATA_REPLACE_JOB_HASH "replaced_by"
#define METADATA_CHANGE_COUNT "changes"
#define METADATA_SCHEMA "layout"
#define METADATA_SYNCS "syncs"
#define METADATA_PARTITIONS "partitions"
#define METADATA_FILE_SNAPSHOTS "snapshots"
#define METADATA_APPENDED_STREAMS "streams"
#define METADATA_COPIED_SOURCES "copied"
#define METADATA_ROW_COUNT "rows"
#define METADATA_SHARDS "shards"

/* The last batch that a sync has appended: see idempotent_append.h. */
struct sync_entry {
	char *key;
	char *start_hash, *end_hash;
	json_t *start_position; /* only of a cursor */
	json_t *end_position;
	char *commit_id;
	int64_t snapshot, row_count;
	char *digest; /* of its rows: see format/row_digests.h */
	/* The commit ids of all batches that began at `start_hash`, and of files they overwrote. */
	json_t *attempts;
	json_t *previous_positions; /* hashes */
	bool is_abandoned;	    /* another sync has taken over its state */
	json_t *unknown_members;
};

struct table_metadata {
	char *created; /* NULL if the table does not exist */
	int64_t id;    /* part of each file's name */
	char *owner;   /* see protocol/ownership.h */
	char *last_commit, *last_sync_key;
	json_t *recent_commits;
	json_t *cancelled_commits; /* may no longer commit, so their uploads can be removed */
	int64_t replace_snapshot, replace_job_hash; /* of the last replace of the entire table */
	json_t *file_snapshots; /* by name, for the files of replace-partitions since then */
	struct table_schema schema;
	json_t *redacted_columns; /* see protocol/redaction.h */
	struct sync_entry *syncs;
	size_t sync_count;
	json_t *appended_streams; /* by hash of a stream without a position, its commit id */
	json_t *copied_sources;	  /* of the rows that came without a position */
	int64_t change_count;
	/* By path, `change_count` when a recent commit wrote the partition; negated if emptied. */
	json_t *partitions;
	int64_t row_count;    /* see table_metadata_get_row_count() */
	json_t *other_shards; /* by shard id: see shard.h */
	json_t *unknown_members;
};

/* The metadata of a new table, with a random id. */
struct table_metadata table_metadata_create(void);
struct table_metadata table_metadata_from_json(const json_t *object); /* accepts NULL */
/* Releases `metadata` first. */
MUST_CHECK int table_metadata_parse(struct table_metadata *metadata, const struct buf *text,
				    struct error *err);
json_t *table_metadata_to_json(const struct table_metadata *metadata);
struct table_metadata table_metadata_copy(const struct table_metadata *metadata);
/* Leaves the metadata of a table that does not exist. */
void table_metadata_release(struct table_metadata *metadata);
/* METADATA_ABSENT if unknown. */
int64_t table_metadata_get_row_count(const struct table_metadata *metadata);

struct sync_entry *table_metadata_find_sync(const struct table_metadata *metadata, const char *key);
/* Takes ownership of the members of `entry`. */
void table_metadata_set_sync(struct table_metadata *metadata, struct sync_entry entry);
void table_metadata_clear_syncs(struct table_metadata *metadata);
/* An object, by key. */
json_t *table_metadata_syncs_to_json(const struct table_metadata *metadata);
/* Replaces `*array` by one that starts with `text` and has at most `max_count` strings. */
void metadata_array_prepend(json_t **array, const char *text, size_t max_count);
