/* The part of the work that is done in order: pages into row groups, and those into files. */
#include "format/parquet/internal.h"

#include "base/memory.h"

/* BigQuery advises row groups of 16 MiB or more. The other limits spare readers' memory, and
 * ours, where the data shrinks to almost nothing. */
#define GROUP_BYTES (16 * MIB)
#define GROUP_UNCOMPRESSED_BYTES (128 * MIB)
#define GROUP_ROWS ((size_t)8 << 20)
#define GROUP_MEMORY (32 * MIB)
#define FOOTER_BYTES (4 * MIB)
#define DICTIONARY_BYTES MIB

struct column_state {
	struct parquet_dictionary dictionary;
	struct buf pages; /* of struct span, in the writer's `pages` */
};

struct parquet_writer {
	const struct schema *schema;
	struct chunk_file *file;
	size_t footer_bound;
	struct buf groups; /* the metadata of the file's finished row groups */
	size_t group_count;
	/* The row group in progress. */
	struct column_state *columns;
	struct column_summary *summaries;
	struct buf pages;
	size_t rows, uncompressed, dictionary_bytes, other_memory;
	struct parquet_compressor compressor;
	struct buf scratch;
};

/* Encodes a block's values with the row group's dictionary, unless that is full or disabled. */
static bool add_remapped_indexes(struct parquet_writer *w, size_t index, size_t width,
				 struct parquet_block *b)
{
	const struct parquet_page *page = &b->pages[index];
	struct parquet_dictionary *d = &w->columns[index].dictionary;
	uint16_t *indexes = (uint16_t *)b->indexes.data + page->first_index;
	uint16_t *shared = (uint16_t *)buf_reserve(&w->scratch, page->entries * sizeof(*shared));

	if (w->summaries[index].plain_pages || d->plain.length > DICTIONARY_BYTES ||
	    d->count + page->entries > DICTIONARY_MAX_ENTRIES ||
	    !parquet_dictionary_add(d, width, b->bytes.data + page->dictionary.start, page->entries,
				    SIZE_MAX, shared))
		return false;
	for (size_t i = 0; i < page->values; i++)
		indexes[i] = shared[indexes[i]];
	parquet_add_indexes(&b->compressor.body, indexes, page->values, d->count);
	return true;
}

static void add_plain_values(struct parquet_writer *w, const struct parquet_page *page,
			     size_t width, struct parquet_block *b)
{
	const uint16_t *indexes = (const uint16_t *)b->indexes.data + page->first_index;
	const char **entries =
		(const char **)buf_reserve(&w->scratch, page->entries * sizeof(*entries));
	const char *at = b->bytes.data + page->dictionary.start;

	for (size_t i = 0; i < page->entries; i++, at += get_plain_size(width, at))
		entries[i] = at;
	for (size_t i = 0; i < page->values; i++)
		buf_add(&b->compressor.body, entries[indexes[i]],
			get_plain_size(width, entries[indexes[i]]));
}

static void add_page(struct parquet_writer *w, size_t index, struct parquet_block *b)
{
	struct parquet_storage s = parquet_get_storage(w->schema->columns[index].type);
	struct column_summary *summary = &w->summaries[index];
	struct column_state *column = &w->columns[index];
	const struct parquet_page *page = &b->pages[index];
	struct byte_range span = {.start = w->pages.length};
	size_t uncompressed = page->uncompressed;
	bool uses_dictionary = false;

	buf_add(page->entries ? &b->compressor.body : &w->pages, b->bytes.data + page->data.start,
		page->data.length);
	if (page->entries) {
		parquet_compressor_tune(&b->compressor, &s);
		uses_dictionary = add_remapped_indexes(w, index, s.width, b);
		if (!uses_dictionary)
			add_plain_values(w, page, s.width, b);
		uncompressed = parquet_add_page(&w->pages, &b->compressor, DATA_PAGE,
						uses_dictionary ? RLE_DICTIONARY : PLAIN, b->rows);
	}
	span.length = w->pages.length - span.start;
	buf_add(&column->pages, &span, sizeof(span));
	summary->dictionary_pages += uses_dictionary;
	summary->plain_pages += !uses_dictionary;
	summary->uncompressed += uncompressed;
	summary->values += page->values;
	parquet_bounds_merge(&summary->bounds, &s, &page->bounds);
	w->uncompressed += uncompressed;
	w->dictionary_bytes += column->dictionary.plain.length;
	w->other_memory +=
		parquet_dictionary_get_size(&column->dictionary) + column->pages.capacity;
}

static int send_dictionary(struct parquet_writer *w, size_t index, struct error *err)
{
	const struct parquet_dictionary *d = &w->columns[index].dictionary;

	buf_add(&w->compressor.body, d->plain.data, d->plain.length);
	w->summaries[index].uncompressed +=
		parquet_add_page(&w->scratch, &w->compressor, DICTIONARY_PAGE, PLAIN, d->count);
	size_t length = w->scratch.length;
	w->scratch.length = 0;
	return chunk_file_add(w->file, w->scratch.data, length, err);
}

static int send_column(struct parquet_writer *w, size_t index, struct error *err)
{
	struct column_summary *summary = &w->summaries[index];
	struct column_state *column = &w->columns[index];
	const struct byte_range *pages = (const struct byte_range *)column->pages.data;

	summary->start = chunk_file_get_size(w->file);
	if (summary->dictionary_pages && send_dictionary(w, index, err) < 0)
		return -1;
	summary->data_start = chunk_file_get_size(w->file);
	for (size_t i = 0; i < column->pages.length / sizeof(*pages); i++)
		if (chunk_file_add(w->file, w->pages.data + pages[i].start, pages[i].length, err) <
		    0)
			return -1;
	summary->end = chunk_file_get_size(w->file);
	parquet_dictionary_release(&column->dictionary);
	column->pages.length = 0;
	return 0;
}

static int end_group(struct parquet_writer *w, struct error *err)
{
	if (w->group_count == 0 &&
	    chunk_file_add(w->file, PARQUET_MAGIC, strlen(PARQUET_MAGIC), err) < 0)
		return -1;
	for (size_t i = 0; i < w->schema->count; i++)
		if (send_column(w, i, err) < 0)
			return -1;
	parquet_add_row_group(&w->groups, w->schema, w->summaries, w->rows);
	w->group_count++;
	w->file->rows += w->rows;
	memset(w->summaries, 0, w->schema->count * sizeof(*w->summaries));
	w->pages.length = w->rows = w->uncompressed = w->dictionary_bytes = 0;
	return 0;
}

int parquet_writer_flush(struct parquet_writer *w, struct error *err)
{
	struct buf footer = {0};

	if (w->rows && end_group(w, err) < 0)
		return -1;
	if (w->group_count == 0)
		return 0;
	parquet_add_footer(&footer, w->schema, &w->groups, w->group_count, w->file->rows);
	int rc = chunk_file_add(w->file, footer.data, footer.length, err);
	buf_release(&footer);
	w->groups.length = w->group_count = 0;
	return rc < 0 ? -1 : chunk_file_send(w->file, err);
}

static bool has_capacity(const struct parquet_writer *w, size_t more)
{
	return chunk_file_get_size(w->file) + w->pages.length + w->dictionary_bytes +
		       w->groups.length + w->footer_bound + more <=
	       w->file->max_size;
}

int parquet_writer_add(struct parquet_writer *w, struct parquet_block *b, struct error *err)
{
	if (!has_capacity(w, b->size_bound) && parquet_writer_flush(w, err) < 0)
		return -1;
	w->dictionary_bytes = w->other_memory = 0;
	for (size_t i = 0; i < w->schema->count; i++)
		add_page(w, i, b);
	w->rows += b->rows;
	if (w->pages.length < GROUP_BYTES && w->uncompressed < GROUP_UNCOMPRESSED_BYTES &&
	    w->rows < GROUP_ROWS && w->pages.length + w->other_memory < GROUP_MEMORY)
		return 0;
	if (end_group(w, err) < 0)
		return -1;
	/* Better a file that ends early than a row group that is cut short. */
	if (chunk_file_get_size(w->file) < chunk_file_get_target_size(w->file) &&
	    has_capacity(w, GROUP_BYTES) && w->groups.length < FOOTER_BYTES)
		return 0;
	return parquet_writer_flush(w, err);
}

size_t parquet_get_max_footer_size(const struct schema *schema)
{
	/* A file ends with the row group that reaches FOOTER_BYTES. */
	return FOOTER_BYTES + 2 * parquet_get_footer_bound(schema);
}

struct parquet_writer *parquet_writer_new(const struct schema *schema, struct chunk_file *file)
{
	struct parquet_writer *w = xcalloc(1, sizeof(*w));

	w->schema = schema;
	w->file = file;
	w->footer_bound = parquet_get_footer_bound(schema);
	w->columns = xcalloc(schema->count, sizeof(*w->columns));
	w->summaries = xcalloc(schema->count, sizeof(*w->summaries));
	parquet_compressor_init(&w->compressor, PARQUET_DEFAULT_LEVEL);
	return w;
}

void parquet_writer_free(struct parquet_writer *w)
{
	if (!w)
		return;
	for (size_t i = 0; i < w->schema->count; i++) {
		parquet_dictionary_release(&w->columns[i].dictionary);
		buf_release(&w->columns[i].pages);
	}
	free(w->columns);
	free(w->summaries);
	buf_release(&w->groups);
	buf_release(&w->pages);
	buf_release(&w->scratch);
	parquet_compressor_release(&w->compressor);
	free(w);
}
