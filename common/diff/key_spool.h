/* The canonical keys of the target's candidate rows, spooled until the deletes are known. */
#pragma once
#include "diff/row_hash.h"
#include "diff/spill_partitions.h"

/* Set `budget`; the rest starts as 0. */
struct key_spool {
	struct temp_budget *budget;
	struct spool spool;
	struct buf pending; /* each key's length and bytes */
};

/* Sets `entry->index` to the key's offset. */
MUST_CHECK int key_spool_add(struct key_spool *keys, struct field key, struct diff_entry *entry,
			     struct error *err);
/* Must follow the last key_spool_add(). */
MUST_CHECK int key_spool_flush(struct key_spool *keys, struct error *err);
/* Appends a line of the stream's columns, each followed by a tab, with the entry's key and NULL in
 * the rest. Returns 1; or 0 if the stream's types cannot hold that key; or -1. */
MUST_CHECK int key_spool_format_row(const struct key_spool *keys, const struct row_hasher *hasher,
				    const struct diff_entry *entry, struct buf *line,
				    struct error *err);
void key_spool_release(struct key_spool *keys);
