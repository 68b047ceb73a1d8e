#include "lake/table_metadata.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/random.h"
#include "protocol/members.h"

#define TABLE_ID "id"
#define SYNC_SNAPSHOT "snapshot"
#define SYNC_ROW_COUNT "rows"

static const struct member_definition metadata_members[] = {
	{"created", MEMBER_TEXT, offsetof(struct table_metadata, created)},
	{METADATA_PARTITIONS, MEMBER_JSON, offsetof(struct table_metadata, partitions)},
	{"owner", MEMBER_TEXT, offsetof(struct table_metadata, owner)},
	{METADATA_SHARDS, MEMBER_JSON, offsetof(struct table_metadata, other_shards)},
	{"commit", MEMBER_TEXT, offsetof(struct table_metadata, last_commit)},
	{"commit_sync", MEMBER_TEXT, offsetof(struct table_metadata, last_sync_key)},
	{"recent", MEMBER_JSON, offsetof(struct table_metadata, recent_commits)},
	{"cancelled", MEMBER_JSON, offsetof(struct table_metadata, cancelled_commits)},
	{METADATA_FILE_SNAPSHOTS, MEMBER_JSON, offsetof(struct table_metadata, file_snapshots)},
	{"hidden", MEMBER_JSON, offsetof(struct table_metadata, redacted_columns)},
	{METADATA_APPENDED_STREAMS, MEMBER_JSON, offsetof(struct table_metadata, appended_streams)},
	{METADATA_COPIED_SOURCES, MEMBER_JSON, offsetof(struct table_metadata, copied_sources)},
	{0},
};

static const struct member_definition sync_members[] = {
	{"from", MEMBER_TEXT, offsetof(struct sync_entry, start_hash)},
	{"to", MEMBER_TEXT, offsetof(struct sync_entry, end_hash)},
	{"start", MEMBER_JSON, offsetof(struct sync_entry, start_position)},
	{"position", MEMBER_JSON, offsetof(struct sync_entry, end_position)},
	{"stem", MEMBER_TEXT, offsetof(struct sync_entry, commit_id)},
	{"digest", MEMBER_TEXT, offsetof(struct sync_entry, digest)},
	{"tries", MEMBER_JSON, offsetof(struct sync_entry, attempts)},
	{"passed", MEMBER_JSON, offsetof(struct sync_entry, previous_positions)},
	{"abandoned", MEMBER_FLAG, offsetof(struct sync_entry, is_abandoned)},
	{0},
};

static int64_t extract_integer(json_t *object, const char *name)
{
	int64_t value = json_get_int(object, name, METADATA_ABSENT);

	json_object_del(object, name);
	return value;
}

static void write_integer(json_t *object, const char *name, int64_t value)
{
	if (value != METADATA_ABSENT)
		json_object_set_new(object, name, json_integer(value));
}

static void release_sync(struct sync_entry *entry)
{
	members_release(sync_members, entry);
	json_decref(entry->unknown_members);
	free(entry->key);
}

struct sync_entry *table_metadata_find_sync(const struct table_metadata *metadata, const char *key)
{
	for (size_t i = 0; i < metadata->sync_count; i++)
		if (strcmp(metadata->syncs[i].key, key) == 0)
			return &metadata->syncs[i];
	return NULL;
}

static void append_sync(struct table_metadata *metadata, struct sync_entry entry)
{
	metadata->syncs = xreallocarray(metadata->syncs, metadata->sync_count + 1, sizeof(entry));
	metadata->syncs[metadata->sync_count++] = entry;
}

void table_metadata_set_sync(struct table_metadata *metadata, struct sync_entry entry)
{
	struct sync_entry *existing = table_metadata_find_sync(metadata, entry.key);

	if (existing) {
		release_sync(existing);
		*existing = entry;
	} else {
		append_sync(metadata, entry);
	}
}

void table_metadata_clear_syncs(struct table_metadata *metadata)
{
	while (metadata->sync_count)
		release_sync(&metadata->syncs[--metadata->sync_count]);
}

json_t *table_metadata_syncs_to_json(const struct table_metadata *metadata)
{
	json_t *syncs = json_object();

	for (size_t i = 0; i < metadata->sync_count; i++) {
		const struct sync_entry *entry = &metadata->syncs[i];
		json_t *value = json_object();

		members_write(sync_members, entry, value);
		write_integer(value, SYNC_SNAPSHOT, entry->snapshot);
		write_integer(value, SYNC_ROW_COUNT, entry->row_count);
		json_object_update(value, entry->unknown_members);
		json_object_set_new(syncs, entry->key, value);
	}
	return syncs;
}

struct table_metadata table_metadata_from_json(const json_t *object)
{
	struct table_metadata metadata = {0};
	json_t *others = members_parse(metadata_members, &metadata, object), *value;
	const char *key;

	metadata.unknown_members = others;
	metadata.id = extract_integer(others, TABLE_ID);
	metadata.replace_snapshot = extract_integer(others, METADATA_REPLACE_SNAPSHOT);
	metadata.replace_job_hash = extract_integer(others, METADATA_REPLACE_JOB_HASH);
	metadata.change_count = extract_integer(others, METADATA_CHANGE_COUNT);
	metadata.row_count = extract_integer(others, METADATA_ROW_COUNT);
	metadata.schema = table_schema_from_json(json_object_get(others, METADATA_SCHEMA));
	json_object_foreach(json_object_get(others, METADATA_SYNCS), key, value) {
		struct sync_entry entry = {.key = xstrdup(key)};

		entry.unknown_members = members_parse(sync_members, &entry, value);
		entry.snapshot = extract_integer(entry.unknown_members, SYNC_SNAPSHOT);
		entry.row_count = extract_integer(entry.unknown_members, SYNC_ROW_COUNT);
		append_sync(&metadata, entry);
	}
	json_object_del(others, METADATA_SCHEMA);
	json_object_del(others, METADATA_SYNCS);
	return metadata;
}

json_t *table_metadata_to_json(const struct table_metadata *metadata)
{
	json_t *object = marker_new(DOCUMENT_LAKE_METADATA);

	write_integer(object, TABLE_ID, metadata->id);
	members_write(metadata_members, metadata, object);
	write_integer(object, METADATA_REPLACE_SNAPSHOT, metadata->replace_snapshot);
	write_integer(object, METADATA_REPLACE_JOB_HASH, metadata->replace_job_hash);
	write_integer(object, METADATA_CHANGE_COUNT, metadata->change_count);
	write_integer(object, METADATA_ROW_COUNT, metadata->row_count);
	json_object_set_new(object, METADATA_SYNCS, table_metadata_syncs_to_json(metadata));
	json_object_set_new(object, METADATA_SCHEMA, table_schema_to_json(&metadata->schema));
	json_object_update(object, metadata->unknown_members);
	return object;
}

struct table_metadata table_metadata_create(void)
{
	struct table_metadata metadata = table_metadata_from_json(NULL);
	char now[TIME_BUFFER_SIZE];

	metadata.created = xstrdup(format_timestamp(now, time_get_now()));
	metadata.id = (uint32_t)get_random_bits();
	metadata.partitions = json_object();
	return metadata;
}

int table_metadata_parse(struct table_metadata *metadata, const struct buf *text, struct error *err)
{
	json_t *object = json_parse(text->data ? text->data : "", text->length, err);
	bool is_metadata = marker_is(object, DOCUMENT_LAKE_METADATA);
	int rc = is_metadata ? marker_check(object, err) : 0;

	table_metadata_release(metadata);
	*metadata = table_metadata_from_json(object);
	if (rc == 0 && !(is_metadata && metadata->created && json_is_object(metadata->partitions) &&
			 json_is_object(json_object_get(object, METADATA_SYNCS)))) {
		error_set(err, ERR_FAILED, "the file is damaged");
		rc = error_add_hint(
			err, "restore it; or remove it, and use --mode replace --foreign delete");
	}
	if (rc < 0)
		table_metadata_release(metadata);
	json_decref(object);
	return rc;
}

struct table_metadata table_metadata_copy(const struct table_metadata *metadata)
{
	json_t *object = table_metadata_to_json(metadata);
	struct table_metadata copy = table_metadata_from_json(object);

	json_decref(object);
	return copy;
}

void table_metadata_release(struct table_metadata *metadata)
{
	members_release(metadata_members, metadata);
	table_schema_release(&metadata->schema);
	table_metadata_clear_syncs(metadata);
	free(metadata->syncs);
	json_decref(metadata->unknown_members);
	*metadata = (struct table_metadata){.id = METADATA_ABSENT,
					    .replace_snapshot = METADATA_ABSENT,
					    .replace_job_hash = METADATA_ABSENT,
					    .change_count = METADATA_ABSENT,
					    .row_count = METADATA_ABSENT};
}

int64_t table_metadata_get_row_count(const struct table_metadata *metadata)
{
	return metadata->schema.exists ? metadata->row_count : 0;
}

void metadata_array_prepend(json_t **array, const char *text, size_t max_count)
{
	json_t *older = *array;

	*array = json_pack("[s]", text);
	for (size_t i = 0; i < json_array_size(older) && i + 1 < max_count; i++)
		json_array_append(*array, json_array_get(older, i));
	json_decref(older);
}
