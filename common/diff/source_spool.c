#include "diff/source_spool.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/workers.h"

#include <inttypes.h>
#include <isa-l/igzip_lib.h>

/* Small, so that when few rows differ most blocks need never be inflated. */
#define BLOCK_SIZE (64 * KIB)
#define MAX_THREADS 4
/* The spool size from which the total is extrapolated. */
#define SAMPLE_SIZE (4 * MIB)

/* On disk it is followed by a pair of hashes for each row, then by the deflated lines. */
struct block_header {
	uint64_t rows, text_size, compressed_size;
};

struct row_hashes {
	uint64_t key, row;
};

struct hash_worker {
	struct source_spool *source;
	struct reader *in;
	const struct row_hasher *hasher;
	struct bucket_table *table;
	struct lines lines;
	struct field *fields;
	struct converter converter;
	struct buf encoded, stored;
	struct isal_zstream deflater;
	uint8_t deflater_memory[ISAL_DEF_LVL1_DEFAULT];
};

static int reject_field(const struct hash_worker *w, const struct canonical_column *column,
			struct field line, uint64_t number, struct error *err)
{
	struct field value = w->fields[column->index];
	char type[TYPE_NAME_BUFFER_SIZE];
	struct buf text = {0};

	buf_add_row_name(&text, w->hasher->schema, line.text, line.length, number);
	buf_printf(&text, ", column %s: ", column->name);
	buf_add_excerpt(&text, value.text, value.length);
	error_set(err, ERR_FAILED, "%s is not a %s that the table's column can hold",
		  buf_get_text(&text), type_format_name(type, column->from));
	buf_release(&text);
	return -1;
}

static int hash_row(struct hash_worker *w, struct field line, uint64_t number, struct error *err)
{
	const struct row_hasher *hasher = w->hasher;
	size_t expected = hasher->schema->count;
	size_t count = row_split(line.text, line.length, w->fields, expected);
	struct row_hashes hashes = {0};

	if (count != expected)
		return error_set(err, ERR_FAILED, "row %" PRIu64 " has %zu fields, not %zu", number,
				 count, expected);
	w->encoded.length = SALT_LENGTH;
	for (size_t i = 0; i < hasher->column_count; i++) {
		const struct canonical_column *column = &hasher->columns[i];

		if (!canonical_encode_field(column, &w->converter, &w->encoded,
					    w->fields[column->index]))
			return reject_field(w, column, line, number, err);
		if (i + 1 == hasher->key_count)
			hashes.key = canonical_hash_text(w->encoded.data, w->encoded.length);
	}
	hashes.row = hasher->column_count == hasher->key_count
			     ? hashes.key
			     : canonical_hash_text(w->encoded.data, w->encoded.length);
	hashes.row >>= 64 - 4 * HASH_HEX_DIGITS;
	buf_add(&w->stored, &hashes, sizeof(hashes));
	return 0;
}

static int add_deflated(struct hash_worker *w, struct error *err)
{
	const struct buf *text = &w->lines.text;
	size_t capacity = text->length + text->length / 16 + KIB;
	struct isal_zstream *z = &w->deflater;

	isal_deflate_stateless_init(z);
	z->level = 1;
	z->level_buf = w->deflater_memory;
	z->level_buf_size = sizeof(w->deflater_memory);
	z->next_in = (uint8_t *)text->data;
	z->avail_in = (uint32_t)text->length;
	z->next_out = (uint8_t *)buf_reserve(&w->stored, capacity);
	z->avail_out = (uint32_t)capacity;
	if (isal_deflate_stateless(z) != COMP_OK)
		return error_set(err, ERR_FAILED, "cannot compress the rows");
	w->stored.length += z->total_out;
	memcpy(w->stored.data, &(struct block_header){w->lines.count, text->length, z->total_out},
	       sizeof(struct block_header));
	return 0;
}

static struct field read_line(const char **at)
{
	struct field line = {*at, (size_t)((const char *)rawmemchr(*at, '\n') - *at)};

	*at += line.length + 1;
	return line;
}

static int read_block(void *worker, struct error *err)
{
	struct hash_worker *w = worker;

	return reader_read_lines(w->in, &w->lines, BLOCK_SIZE, err);
}

static int hash_block(void *worker, struct error *err)
{
	struct hash_worker *w = worker;
	const char *at = w->lines.text.data;

	w->stored.length = 0;
	buf_add(&w->stored, &(struct block_header){0}, sizeof(struct block_header));
	for (size_t i = 0; i < w->lines.count; i++)
		if (hash_row(w, read_line(&at), w->lines.first + i, err) < 0)
			return -1;
	return add_deflated(w, err);
}

/* The target's count of rows tells early on whether the source will fit. */
static int check_capacity(const struct source_spool *source, size_t next, struct error *err)
{
	uint64_t used = source->budget->used + next, limit = source->budget->limit;
	bool has_sample =
		source->budget->used < SAMPLE_SIZE && (used >= SAMPLE_SIZE || used > limit);
	uint64_t needed = used / source->row_count * source->budget->rows;

	if (!has_sample || !source->predicts_size || needed <= limit)
		return 0;
	return temp_budget_reject(source->budget, needed, err);
}

static int spool_block(void *worker, struct error *err)
{
	struct hash_worker *w = worker;
	struct source_spool *source = w->source;
	const struct row_hashes *hashes =
		(const void *)(w->stored.data + sizeof(struct block_header));

	for (size_t i = 0; i < w->lines.count; i++) {
		struct bucket_checksum *bucket =
			&w->table->buckets[bucket_table_get_index(w->table, hashes[i].key)];

		bucket->sum += hashes[i].row;
		bucket->rows++;
	}
	source->row_count += w->lines.count;
	if (check_capacity(source, w->stored.length, err) < 0)
		return -1;
	return temp_budget_write(source->budget, &source->rows, w->stored.data, w->stored.length,
				 err);
}

int source_spool_read(struct source_spool *source, struct reader *in,
		      const struct row_hasher *hasher, struct bucket_table *table,
		      size_t thread_count, struct error *err)
{
	static const struct worker_steps steps = {read_block, hash_block, spool_block};
	size_t count = thread_count ?: get_cpu_count(MAX_THREADS);
	struct hash_worker *workers = xcalloc(count, sizeof(*workers));

	for (struct hash_worker *w = workers; w < workers + count; w++) {
		w->source = source;
		w->in = in;
		w->hasher = hasher;
		w->table = table;
		w->fields = xcalloc(hasher->schema->count, sizeof(*w->fields));
		buf_add_text(&w->encoded, hasher->salt);
	}
	int rc = workers_run(&steps, workers, sizeof(*workers), count, err);
	for (struct hash_worker *w = workers; w < workers + count; w++) {
		buf_release(&w->lines.text);
		buf_release(&w->encoded);
		buf_release(&w->stored);
		converter_release(&w->converter);
		free(w->fields);
	}
	free(workers);
	return rc;
}

/* An iterator over the blocks on disk. Starts as {0}; release the buffers. */
struct block_iterator {
	struct block_header block;
	uint64_t first; /* the block's first row, from 0 */
	uint64_t hashes_offset, end;
	struct buf stored, text;
};

/* Returns 1 at the next block, 0 past the last, or -1. */
static int advance_block(const struct source_spool *source, struct block_iterator *w,
			 struct error *err)
{
	if (w->end == source->rows.size)
		return 0;
	w->first += w->block.rows;
	if (interrupt_check(err) < 0 ||
	    spool_read(&source->rows, w->end, &w->block, sizeof(w->block), err) < 0)
		return -1;
	w->hashes_offset = w->end + sizeof(w->block);
	w->end = w->hashes_offset + w->block.rows * sizeof(struct row_hashes) +
		 w->block.compressed_size;
	return 1;
}

static int add_block_candidates(const struct source_spool *source, const struct bucket_table *table,
				struct spill_partitions *candidates, struct block_iterator *w,
				struct error *err)
{
	size_t size = w->block.rows * sizeof(struct row_hashes);
	struct row_hashes *hashes = (void *)buf_reserve(&w->stored, size);

	if (spool_read(&source->rows, w->hashes_offset, hashes, size, err) < 0)
		return -1;
	for (size_t i = 0; i < w->block.rows; i++) {
		struct diff_entry entry = {hashes[i].key, hashes[i].row, w->first + i, .copies = 1};

		if (table->differs[bucket_table_get_index(table, entry.key)] &&
		    candidates_add(candidates, &entry, err) < 0)
			return -1;
	}
	return 0;
}

int source_spool_add_candidates(const struct source_spool *source, const struct bucket_table *table,
				struct spill_partitions *candidates, struct error *err)
{
	struct block_iterator w = {0};
	int rc;

	while ((rc = advance_block(source, &w, err)) > 0 &&
	       (rc = add_block_candidates(source, table, candidates, &w, err)) == 0)
		continue;
	buf_release(&w.stored);
	return rc;
}

static int inflate_block(const struct source_spool *source, struct block_iterator *w,
			 struct error *err)
{
	struct inflate_state z;

	isal_inflate_init(&z);
	z.next_in = (uint8_t *)buf_reserve(&w->stored, w->block.compressed_size);
	z.avail_in = (uint32_t)w->block.compressed_size;
	z.next_out = (uint8_t *)buf_reserve(&w->text, w->block.text_size);
	z.avail_out = (uint32_t)w->block.text_size;
	if (spool_read(&source->rows, w->end - z.avail_in, z.next_in, z.avail_in, err) < 0)
		return -1;
	if (isal_inflate_stateless(&z) != ISAL_DECOMP_OK || z.avail_out)
		return error_set(err, ERR_FAILED, "a temporary file is damaged");
	return 0;
}

struct row_iterator {
	const struct source_spool *source;
	struct block_iterator blocks;
	const char *at; /* the line of row `next` in the block; NULL until that is inflated */
	uint64_t next;
};

/* Rows must be asked for in ascending order. */
static int find_line(struct row_iterator *t, uint64_t row, struct field *line, struct error *err)
{
	for (; row >= t->blocks.first + t->blocks.block.rows; t->at = NULL)
		if (advance_block(t->source, &t->blocks, err) <= 0)
			return -1;
	if (!t->at) {
		if (inflate_block(t->source, &t->blocks, err) < 0)
			return -1;
		t->at = t->blocks.text.data;
		t->next = t->blocks.first;
	}
	for (; t->next <= row; t->next++)
		*line = read_line(&t->at);
	return 0;
}

static int load_differences(struct diff_result *result, size_t span, uint8_t *differences,
			    struct error *err)
{
	const struct diff_entry *entries;
	long count;

	memset(differences, DIFF_SAME, DIFF_SPAN_ROWS);
	while ((count = spill_partitions_pop(&result->differences, span, &entries, err)) > 0)
		for (long i = 0; i < count; i++)
			differences[entries[i].index % DIFF_SPAN_ROWS] = (uint8_t)entries[i].kind;
	return (int)count;
}

int source_spool_visit_differences(const struct source_spool *source, struct diff_result *result,
				   source_visitor *visit, void *context, struct error *err)
{
	uint8_t *differences = xmalloc(DIFF_SPAN_ROWS);
	struct row_iterator iterator = {.source = source};
	struct field line = {0};
	int rc = 0;

	for (uint64_t row = 0; rc == 0 && row < source->row_count; row++) {
		if (row % DIFF_SPAN_ROWS == 0)
			rc = load_differences(result, row / DIFF_SPAN_ROWS, differences, err);
		enum diff_kind kind = differences[row % DIFF_SPAN_ROWS];
		if (rc == 0 && kind != DIFF_SAME &&
		    (rc = find_line(&iterator, row, &line, err)) == 0)
			rc = visit(context, kind, line, err);
	}
	buf_release(&iterator.blocks.stored);
	buf_release(&iterator.blocks.text);
	free(differences);
	return rc;
}
