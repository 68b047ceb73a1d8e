/* A row's hash is of its columns' canonical values, and its bucket follows from the hash of its
 * key's. Both are salted, so that no two rows collide in every run. */
#pragma once
#include "diff/canonical_value.h"
#include "protocol/schema.h"

#define SALT_LENGTH 8
/* The length of a row's hash; short enough for a 64-bit integer in SQL. */
#define HASH_HEX_DIGITS 14

struct row_hasher {
	const struct schema *schema;	  /* of the stream */
	struct canonical_column *columns; /* those of the key come first */
	size_t column_count, key_count;
	char salt[SALT_LENGTH + 1];
	size_t bucket_count; /* a power of two */
};

struct bucket_checksum {
	uint64_t sum; /* of hashes, modulo 2^64 */
	uint64_t rows;
};

/* The source's bucket checksums, and how they compare with the target's. */
struct bucket_table {
	struct bucket_checksum *buckets;
	bool *differs;
	size_t count;
	uint64_t target_rows;
	uint64_t source_candidates, target_candidates; /* the rows in the buckets that differ */
};

/* Chooses the salt and the bucket count. The caller adds the columns. */
void row_hasher_init(struct row_hasher *hasher, const struct schema *schema,
		     uint64_t expected_row_count);
void row_hasher_release(struct row_hasher *hasher);

static inline size_t bucket_table_get_index(const struct bucket_table *table, uint64_t key_hash)
{
	return (size_t)(key_hash >> 40) & (table->count - 1);
}

void bucket_table_init(struct bucket_table *table, size_t count);
/* Marks every bucket that has rows as different, until the target's checksum is compared. */
void bucket_table_begin_comparison(struct bucket_table *table);
void bucket_table_compare(struct bucket_table *table, size_t index, struct bucket_checksum target);
/* Sets `source_candidates`. */
void bucket_table_finish_comparison(struct bucket_table *table);
void bucket_table_release(struct bucket_table *table);
