#include "lake/shard.h"

#include "base/memory.h"
#include "format/partition/partition.h"
#include "protocol/ownership.h"

static const char *const shard_members[] = {
	METADATA_REPLACE_SNAPSHOT,
	METADATA_REPLACE_JOB_HASH,
	METADATA_FILE_SNAPSHOTS,
	METADATA_SCHEMA,
	METADATA_SYNCS,
	METADATA_APPENDED_STREAMS,
	METADATA_COPIED_SOURCES,
	METADATA_CHANGE_COUNT,
	METADATA_PARTITIONS,
	METADATA_ROW_COUNT,
};

char *shard_format_path(const struct header *header, struct error *err)
{
	const struct partition_key *key = header->partition_keys;
	struct buf path = {0};

	if (!header->shard_id)
		return xstrdup("");
	if (!header->partition_key_count || strcmp(key->column, SOURCE_ID_COLUMN) != 0 ||
	    key->format) {
		error_set(
			err, ERR_USAGE,
			"the stream has --source-id '%s', but its first partition key is not the column '%s'",
			header->shard_id, SOURCE_ID_COLUMN);
		error_add_hint(
			err,
			"give to-parquet or gzip-chunk '--partition-by source_id=%s' before any other key",
			SOURCE_ID_COLUMN);
		return NULL;
	}
	buf_printf(&path, "%s=", key->name);
	buf_add_partition_value(&path, header->shard_id, strlen(header->shard_id));
	buf_add_char(&path, '/');
	return buf_detach(&path);
}

int shard_unpack_metadata(struct table_metadata *metadata, const char *shard_id, struct error *err)
{
	bool is_sharded = json_object_size(metadata->other_shards) > 0;

	if (!is_sharded && !metadata->schema.exists && !metadata->sync_count)
		return 0;
	if (ownership_check_sharding(shard_id, is_sharded, err) < 0) {
		err->reason = NULL; /* no replace converts the table */
		return -1;
	}
	if (!json_object_get(metadata->other_shards, shard_id))
		return 0;
	json_t *document = table_metadata_to_json(metadata);
	json_t *shards = json_copy(metadata->other_shards);

	json_object_update(document, json_object_get(shards, shard_id));
	json_object_del(shards, shard_id);
	json_object_set_new(document, METADATA_SHARDS, shards);
	table_metadata_release(metadata);
	*metadata = table_metadata_from_json(document);
	json_decref(document);
	return 0;
}

void shard_pack_metadata(json_t *document, const char *shard_id)
{
	json_t *shards = json_copy(json_object_get(document, METADATA_SHARDS)) ?: json_object();
	json_t *entry = json_object();

	for (size_t i = 0; i < ARRAY_LENGTH(shard_members); i++) {
		json_object_set(entry, shard_members[i],
				json_object_get(document, shard_members[i]));
		json_object_del(document, shard_members[i]);
	}
	json_object_set_new(shards, shard_id, entry);
	json_object_set_new(document, METADATA_SHARDS, shards);
	json_object_set_new(document, METADATA_PARTITIONS, json_object());
	json_object_set_new(document, METADATA_SYNCS, json_object());
	marker_require_feature(document, SHARD_ID_FEATURE);
}

int shard_check_schemas(const struct table_metadata *metadata, const struct header *header,
			struct error *err)
{
	const char *shard_id;
	json_t *entry;

	json_object_foreach(metadata->other_shards, shard_id, entry) {
		struct table_schema schema =
			table_schema_from_json(json_object_get(entry, METADATA_SCHEMA));
		bool differs = table_schema_check_partitioning(&schema, header, err) < 0 ||
			       table_schema_check_stored_types(&schema, header, err) < 0;

		table_schema_release(&schema);
		if (differs) {
			error_wrap(err, "shard '%s' has another schema", shard_id);
			return error_add_hint(
				err,
				"to change the table, write every shard with --mode replace --allow-non-atomic");
		}
	}
	return 0;
}
