/* The part of the work that threads do in parallel: split, parse, encode and compress. */
#include "format/parquet/internal.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "base/vector.h"
#include "format/row_error.h"
#include "stream/row.h"

/* Larger pages compress better, but every thread holds a block. */
#define PAGE_TEXT_SIZE (256 * KIB)
#define MAX_BLOCK_SIZE (3 * MIB)
#define SCAN_WIDTH 64
#define MIN_REPEATS 8 /* of the average value, for a dictionary to save space */
#define SAMPLE_VALUES 256
#define PAGE_OVERHEAD 128

static ALWAYS_INLINE uint64_t match_field_ends(const char *text)
{
	uint64_t found = 0;

#pragma GCC unroll 4
	for (int i = 0; i < SCAN_WIDTH; i += VECTOR_SIZE)
		found |= (uint64_t)VECTOR_MATCHES(vector_load(text + i) - '\t' <= '\n' - '\t') << i;
	return found;
}

/* Writes the offset of each tab and newline, and returns how many there are. */
static size_t find_field_ends(const char *text, size_t length, uint32_t *ends, size_t max)
{
	size_t count = 0;

	for (size_t at = 0; at < length && count <= max; at += SCAN_WIDTH) {
		uint64_t found = match_field_ends(text + at);

		if (unlikely(length - at < SCAN_WIDTH))
			found &= ((uint64_t)1 << (length - at)) - 1;
		/* Four at a time, unconditionally, since a branch on each would be mispredicted. */
		do {
#pragma GCC unroll 4
			for (int i = 0; i < 4; i++) {
				ends[count] = (uint32_t)at +
					      (uint32_t)__builtin_ctzll(found | (uint64_t)1 << 63);
				count += found != 0;
				found &= found - 1;
			}
		} while (found);
	}
	return count;
}

COLD static int reject_field_count(const struct parquet_block *b, const struct lines *rows,
				   struct error *err)
{
	const char *line = rows->text.data, *end = rawmemchr(line, '\n');

	while (row_split(line, (size_t)(end - line), NULL, 0) == b->header->schema.count)
		end = rawmemchr(line = end + 1, '\n');
	return reject_field(b->header, rows, line, "", err);
}

/* Returns the ends of the fields, or NULL if some row has too many or too few. */
static const uint32_t *split_fields(struct parquet_block *b, const struct lines *rows)
{
	size_t columns = b->header->schema.count, fields = columns * rows->count;

	if (fields > rows->text.length)
		return NULL;
	uint32_t *ends =
		(uint32_t *)buf_reserve(&b->ends, (fields + 2 * SCAN_WIDTH) * sizeof(*ends));
	*ends++ = UINT32_MAX; /* the first field starts one after this */
	if (find_field_ends(rows->text.data, rows->text.length, ends, fields) != fields)
		return NULL;
	for (size_t last = columns - 1; last < fields; last += columns)
		if (rows->text.data[ends[last]] != '\n')
			return NULL;
	return ends;
}

static bool build_dictionary(struct parquet_block *b, const struct parquet_storage *s)
{
	const struct parquet_values *v = &b->values;
	uint16_t *indexes = (uint16_t *)buf_reserve(&b->indexes, v->count * sizeof(*indexes));
	size_t max = v->count / MIN_REPEATS;

	parquet_dictionary_release(&b->dictionary);
	if (s->physical == BOOLEAN || max == 0)
		return false;
	/* Most columns that do not repeat show it at once. */
	if (max > SAMPLE_VALUES &&
	    !parquet_dictionary_add(&b->dictionary, s->width, v->plain.data, SAMPLE_VALUES,
				    SAMPLE_VALUES - 4, indexes))
		return false;
	return parquet_dictionary_add(&b->dictionary, s->width, v->plain.data, v->count, max,
				      indexes);
}

static void encode_dictionary_page(struct parquet_block *b, const struct parquet_storage *s,
				   struct parquet_page *page)
{
	const struct parquet_dictionary *d = &b->dictionary;

	parquet_bounds_add_values(&page->bounds, s, &d->plain);
	parquet_bounds_count_nans(&page->bounds, s, &b->values.plain);
	parquet_add_levels(&b->bytes, b->values.present, b->rows);
	page->data.length = b->bytes.length - page->data.start;
	page->dictionary = (struct byte_range){b->bytes.length, d->plain.length};
	buf_add(&b->bytes, d->plain.data, d->plain.length);
	page->entries = d->count;
	page->first_index = b->indexes.length / sizeof(uint16_t);
	b->indexes.length += page->values * sizeof(uint16_t);
}

static void encode_plain_page(struct parquet_block *b, const struct parquet_storage *s,
			      struct parquet_page *page)
{
	const struct parquet_values *v = &b->values;
	struct buf *body = &b->compressor.body;

	parquet_bounds_add_values(&page->bounds, s, &v->plain);
	parquet_bounds_count_nans(&page->bounds, s, &v->plain);
	parquet_add_levels(body, v->present, b->rows);
	if (s->physical == BOOLEAN)
		parquet_add_bits(body, (const uint8_t *)v->plain.data, v->count);
	else
		buf_add(body, v->plain.data, v->plain.length);
	page->uncompressed = parquet_add_page(&b->bytes, &b->compressor, DATA_PAGE, PLAIN, b->rows);
	page->data.length = b->bytes.length - page->data.start;
}

int parquet_block_encode(struct parquet_block *b, const struct lines *rows, struct error *err)
{
	const struct schema *schema = &b->header->schema;
	const struct buf *text = &rows->text;
	size_t valid = utf8_get_valid_length(text->data, text->length);

	if (valid < text->length)
		return reject_field(b->header, rows, text->data + valid, "is not UTF-8", err);
	const uint32_t *ends = split_fields(b, rows);
	if (!ends)
		return reject_field_count(b, rows, err);
	b->rows = rows->count;
	b->bytes.length = b->indexes.length = 0;
	b->values.present = (uint8_t *)buf_reserve(&b->present, b->rows);
	for (size_t i = 0; i < schema->count; i++) {
		struct parquet_storage s = parquet_get_storage(schema->columns[i].type);
		struct column_text column = {text->data, text->length, ends + i, schema->count,
					     b->rows};
		const char *bad = parquet_parse_values(&s, &column, &b->values);

		if (bad)
			return reject_field(b->header, rows, bad, NULL, err);
		parquet_compressor_tune(&b->compressor, &s);
		b->pages[i] = (struct parquet_page){.values = b->values.count,
						    .data.start = b->bytes.length};
		if (build_dictionary(b, &s))
			encode_dictionary_page(b, &s, &b->pages[i]);
		else
			encode_plain_page(b, &s, &b->pages[i]);
	}
	b->size_bound = b->bytes.length + b->indexes.length + schema->count * PAGE_OVERHEAD;
	return 0;
}

size_t parquet_choose_block_size(const struct schema *schema)
{
	size_t size = schema->count * PAGE_TEXT_SIZE;

	return MIN(size, MAX_BLOCK_SIZE);
}

struct parquet_block *parquet_block_new(const struct header *header, int level)
{
	struct parquet_block *b = xcalloc(1, sizeof(*b));

	b->header = header;
	b->pages = xcalloc(header->schema.count, sizeof(*b->pages));
	parquet_compressor_init(&b->compressor, level);
	return b;
}

void parquet_block_free(struct parquet_block *b)
{
	if (!b)
		return;
	free(b->pages);
	buf_release(&b->bytes);
	buf_release(&b->indexes);
	parquet_compressor_release(&b->compressor);
	buf_release(&b->ends);
	buf_release(&b->present);
	buf_release(&b->values.plain);
	parquet_dictionary_release(&b->dictionary);
	free(b);
}
