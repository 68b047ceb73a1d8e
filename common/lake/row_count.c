#include "lake/row_count.h"

#include "base/interrupt.h"
#include "format/gzip/gunzip.h"
#include "format/parquet/join.h"
#include "lake/commit_id.h"
#include "stream/chunks.h"

#define MAX_FOOTER_SIZE (16 * MIB) /* twice what lake-put joins into one file */

struct row_counter {
	const struct lake_table *table;
	struct buf data;
	uint64_t row_count;
};

static int keep_tail(void *context, const char *data, size_t length, struct error *err)
{
	struct buf *tail = context;

	if (tail->length > 2 * MAX_FOOTER_SIZE)
		buf_drop_front(tail, tail->length - MAX_FOOTER_SIZE);
	buf_add(tail, data, length);
	return interrupt_check(err);
}

static int count_parquet_rows(struct row_counter *counter, const char *key, struct error *err)
{
	struct parquet_join join = {0};
	size_t data_length;

	if (store_read(counter->table->store, key, keep_tail, &counter->data, err) < 0)
		return -1;
	bool is_valid = parquet_join_add_footer(&join, &counter->data, 0, &data_length);
	counter->row_count += join.row_count;
	buf_release(&join.row_groups);
	return is_valid ? 0 : error_set(err, ERR_FAILED, "the Parquet footer is invalid");
}

static int count_newlines(void *context, struct error *err)
{
	struct row_counter *counter = context;

	for (size_t i = 0; i < counter->data.length; i++)
		counter->row_count += counter->data.data[i] == '\n';
	counter->data.length = 0;
	return interrupt_check(err);
}

static int count_ndjson_rows(struct row_counter *counter, const char *key, struct error *err)
{
	struct gunzip gunzip = {.out = &counter->data, .drain = count_newlines, .context = counter};
	int rc = store_read(counter->table->store, key, gunzip_add, &gunzip, err);

	if (rc == 0)
		rc = gunzip_finish(&gunzip, err);
	gunzip_release(&gunzip);
	return rc;
}

static int count_file_rows(void *context, const struct store_entry *entry, struct error *err)
{
	struct row_counter *counter = context;
	const char *name = entry->key + strlen(counter->table->root);
	struct commit_id commit_id;

	if (!store_is_data_path(name) || !commit_id_parse(&commit_id, name) ||
	    commit_id.table_id != counter->table->metadata.id)
		return 0;
	bool is_parquet =
		strcmp(strrchr(name, '.') ?: "", chunks_get_extension(CHUNKS_PARQUET)) == 0;
	counter->data.length = 0;
	int rc = is_parquet ? count_parquet_rows(counter, entry->key, err)
			    : count_ndjson_rows(counter, entry->key, err);
	if (rc == 0)
		return 0;
	error_wrap(err, "cannot count the rows of '%s' for --max-delete", name);
	return error_add_hint(err, "--max-delete 100%% replaces the table without counting");
}

int lake_count_rows(const struct lake_table *table, uint64_t *row_count, struct error *err)
{
	int64_t recorded_count = table_metadata_get_row_count(&table->metadata);
	struct row_counter counter = {.table = table};

	if (recorded_count != METADATA_ABSENT) {
		*row_count = (uint64_t)recorded_count;
		return 0;
	}
	int rc = lake_table_list_shard(table, count_file_rows, &counter, err);
	*row_count = counter.row_count;
	buf_release(&counter.data);
	return rc;
}
