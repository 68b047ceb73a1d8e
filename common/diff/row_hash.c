#include "diff/row_hash.h"

#include "base/memory.h"
#include "base/random.h"

#include <inttypes.h>

/* Balances a record for each bucket against one for each row near a difference. */
#define ROWS_PER_BUCKET 32
#define MAX_BUCKETS ((size_t)1 << 18)

void row_hasher_init(struct row_hasher *hasher, const struct schema *schema,
		     uint64_t expected_row_count)
{
	*hasher = (struct row_hasher){.schema = schema, .bucket_count = 1};
	snprintf(hasher->salt, sizeof(hasher->salt), "%08" PRIx32, (uint32_t)get_random_bits());
	while (hasher->bucket_count < MAX_BUCKETS &&
	       hasher->bucket_count * ROWS_PER_BUCKET < expected_row_count)
		hasher->bucket_count *= 2;
}

void row_hasher_release(struct row_hasher *hasher)
{
	for (size_t i = 0; i < hasher->column_count; i++)
		canonical_column_release(&hasher->columns[i]);
	free(hasher->columns);
}

void bucket_table_init(struct bucket_table *table, size_t count)
{
	*table = (struct bucket_table){.buckets = xcalloc(count, sizeof(*table->buckets)),
				       .differs = xcalloc(count, sizeof(*table->differs)),
				       .count = count};
}

void bucket_table_begin_comparison(struct bucket_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		table->differs[i] = table->buckets[i].rows > 0;
}

void bucket_table_compare(struct bucket_table *table, size_t index, struct bucket_checksum target)
{
	const struct bucket_checksum *source = &table->buckets[index];

	table->differs[index] = target.rows != source->rows || target.sum != source->sum;
	table->target_rows += target.rows;
	table->target_candidates += table->differs[index] ? target.rows : 0;
}

void bucket_table_finish_comparison(struct bucket_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		table->source_candidates += table->differs[i] ? table->buckets[i].rows : 0;
}

void bucket_table_release(struct bucket_table *table)
{
	free(table->buckets);
	free(table->differs);
}
