/* A sharded table has one directory for each --source-id, named by its first partition key. The
 * metadata has an entry for each shard with the members that describe rows. A run sees its own
 * entry as if it were the table's, and lists only its own directory. */
#pragma once
#include "lake/table_metadata.h"

/* "source_id=ID/" for a sharded stream, else "", to free. NULL if the stream lacks that key. */
char *shard_format_path(const struct header *header, struct error *err);
/* Moves the entry of `shard_id` to the top level. Fails unless the table is sharded exactly if
 * `shard_id` is not NULL. */
MUST_CHECK int shard_unpack_metadata(struct table_metadata *metadata, const char *shard_id,
				     struct error *err);
/* The inverse, on the result of table_metadata_to_json(). */
void shard_pack_metadata(json_t *document, const char *shard_id);
/* Fails if queries could not read the stream's files together with those of the other shards. */
MUST_CHECK int shard_check_schemas(const struct table_metadata *metadata,
				   const struct header *header, struct error *err);
