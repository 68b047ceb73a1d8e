/* What the files of the Parquet writer share. Numbers in enums are those of parquet.thrift. */
#pragma once
#include "format/parquet/join.h"
#include "format/parquet/parquet.h"
#include "format/parquet/thrift.h"

#include <endian.h>
#include <zstd.h>

enum parquet_physical_type {
	BOOLEAN = 0,
	INT32 = 1,
	INT64 = 2,
	DOUBLE = 5,
	BYTE_ARRAY = 6,
	FIXED_ARRAY = 7
};
enum parquet_encoding { PLAIN = 0, RLE = 3, RLE_DICTIONARY = 8 };
enum parquet_page_type { DATA_PAGE = 0, DICTIONARY_PAGE = 2 };

#define LENGTH_BYTES 4 /* before each BYTE_ARRAY */

/* How a column is stored. Values in memory are PLAIN, except that a BOOLEAN takes a byte. */
struct parquet_storage {
	struct type type; /* the stream's */
	enum parquet_physical_type physical;
	size_t width; /* 0 for BYTE_ARRAY */
};

static inline uint32_t load_32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return le32toh(value);
}

static inline uint64_t load_64(const void *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return le64toh(value);
}

static inline void store_32(void *to, uint32_t value)
{
	memcpy(to, &(uint32_t){htole32(value)}, sizeof(value));
}

static inline void store_64(void *to, uint64_t value)
{
	memcpy(to, &(uint64_t){htole64(value)}, sizeof(value));
}

/* The first `length` bytes of a word, up to eight, and zeros after them. */
static inline uint64_t load_up_to_64(const void *from, size_t length)
{
	return load_64(from) & (length < 8 ? ((uint64_t)1 << 8 * length) - 1 : UINT64_MAX);
}

static inline size_t get_plain_size(size_t width, const char *value)
{
	return width ? width : LENGTH_BYTES + load_32(value);
}

/* storage.c */

struct parquet_storage parquet_get_storage(struct type type);

/* values.c */

/* One column of a block. Row i has the text between the offsets `ends[i * stride - 1]` and
 * `ends[i * stride]`, both excluded. */
struct column_text {
	const char *text;
	size_t length; /* of the whole block */
	const uint32_t *ends;
	size_t stride, rows;
};

struct parquet_values {
	struct buf plain;
	size_t count;
	uint8_t *present; /* for each row */
};

/* Refills `out`. Returns NULL, or the start of a field that is not of the column's type. */
const char *parquet_parse_values(const struct parquet_storage *s, const struct column_text *in,
				 struct parquet_values *out);

/* statistics.c */

#define BOUND_BYTES 64

/* A longer value keeps one byte more than is written, which shows that it was truncated. */
struct parquet_bound {
	char bytes[BOUND_BYTES + 1];
	uint8_t length;
};

/* Starts as {0}. */
struct parquet_bounds {
	bool has_values;
	uint64_t nan_count;
	struct parquet_bound min, max;
};

void parquet_bounds_add_values(struct parquet_bounds *b, const struct parquet_storage *s,
			       const struct buf *plain);
/* `plain` must have every value, not a dictionary's distinct ones. */
void parquet_bounds_count_nans(struct parquet_bounds *b, const struct parquet_storage *s,
			       const struct buf *plain);
void parquet_bounds_merge(struct parquet_bounds *b, const struct parquet_storage *s,
			  const struct parquet_bounds *other);
/* Writes the fields of a Statistics that follow its null count. */
void parquet_bounds_write(const struct parquet_bounds *b, const struct parquet_storage *s,
			  struct thrift_writer *t);

/* dictionary.c */

#define DICTIONARY_MAX_ENTRIES 65535

/* Starts as {0}. */
struct parquet_dictionary {
	struct buf plain;
	size_t count;
	struct dictionary_slot *slots;
	size_t slot_count;
};

/* Looks up `count` values, adding the new ones, and gives the index of each. Returns false once
 * there would be more than `max` entries. */
bool parquet_dictionary_add(struct parquet_dictionary *d, size_t width, const char *plain,
			    size_t count, size_t max, uint16_t *indexes);
size_t parquet_dictionary_get_size(const struct parquet_dictionary *d);
void parquet_dictionary_release(struct parquet_dictionary *d);

/* pages.c */

struct parquet_compressor {
	ZSTD_CCtx *zstd;
	int level;
	struct buf body; /* of the next page */
	struct buf compressed;
};

void parquet_compressor_init(struct parquet_compressor *c, int level);
/* Prepares for a page of that column. */
void parquet_compressor_tune(struct parquet_compressor *c, const struct parquet_storage *s);
void parquet_compressor_release(struct parquet_compressor *c);
/* Appends the definition levels that a data page starts with. */
void parquet_add_levels(struct buf *out, const uint8_t *present, size_t rows);
void parquet_add_bits(struct buf *out, const uint8_t *values, size_t count);
/* Appends indexes into a dictionary of `entries`, as RLE_DICTIONARY. Overwrites `indexes`. */
void parquet_add_indexes(struct buf *out, uint16_t *indexes, size_t count, size_t entries);
/* Appends the page whose contents are `c->body`, and empties that. Returns the size that the page
 * would have uncompressed. */
size_t parquet_add_page(struct buf *out, struct parquet_compressor *c, enum parquet_page_type type,
			enum parquet_encoding encoding, size_t count);

/* block.c */

struct byte_range {
	size_t start, length;
};

/* One column of a block. Its spans are in the block's `bytes`. */
struct parquet_page {
	size_t values; /* that are not NULL */
	struct parquet_bounds bounds;
	/* Without `entries`, `data` is a finished page. With them it is the levels, and the row
	 * group finishes the page, since all its blocks share one dictionary. */
	struct byte_range data;
	size_t uncompressed;
	size_t entries, first_index;
	struct byte_range dictionary;
};

struct parquet_block {
	const struct header *header;
	size_t rows;
	struct parquet_page *pages;
	struct buf bytes;
	struct buf indexes; /* of uint16_t */
	size_t size_bound;  /* on what the block adds to a file */
	struct parquet_compressor compressor;
	struct buf ends, present;
	struct parquet_values values;
	struct parquet_dictionary dictionary;
};

/* footer.c */

/* The footer's metadata for one column in one row group. */
struct column_summary {
	uint64_t start, data_start, end, uncompressed, values;
	size_t dictionary_pages, plain_pages; /* data pages, by their encoding */
	struct parquet_bounds bounds;
};

void parquet_add_row_group(struct buf *groups, const struct schema *schema,
			   const struct column_summary *columns, uint64_t rows);
/* Appends all that follows the last row group. */
void parquet_add_footer(struct buf *out, const struct schema *schema, const struct buf *groups,
			size_t group_count, uint64_t rows);
/* Appends the last bytes of a file: `footer_length` and the magic number. */
void parquet_add_trailer(struct buf *out, size_t footer_length);
/* Sets `reader` to the FileMetaData in `tail`, the end of a file. False for an invalid trailer. */
bool parquet_find_footer(const struct buf *tail, struct thrift_reader *reader);
/* The maximum size that a footer with one row group takes. */
size_t parquet_get_footer_bound(const struct schema *schema);
