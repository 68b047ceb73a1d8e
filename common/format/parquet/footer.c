/* A file's metadata. Each function starts with the field ids of its struct in parquet.thrift. */
#include "format/parquet/internal.h"

#define TRAILER_BYTES (LENGTH_BYTES + sizeof(PARQUET_MAGIC) - 1)
#define ZSTD_CODEC 6
#define OPTIONAL 1

enum converted_type { NOT_CONVERTED = -1, UTF8 = 0, DECIMAL = 5, DATE = 6, TIMESTAMP_MICROS = 10 };

/* Older readers, Hive's among them, know only these. */
static enum converted_type get_converted_type(enum type_kind kind)
{
	switch (kind) {
	case TYPE_STRING:
		return UTF8;
	case TYPE_DECIMAL:
		return DECIMAL;
	case TYPE_DATE:
		return DATE;
	case TYPE_DATETIME:
	case TYPE_TIMESTAMP:
		return TIMESTAMP_MICROS;
	default:
		return NOT_CONVERTED;
	}
}

static void add_logical_type(struct thrift_writer *t, struct type type)
{
	enum { AS_STRING = 1, AS_DECIMAL = 5, AS_DATE = 6, AS_TIMESTAMP = 8 };
	enum { SCALE = 1, PRECISION };
	enum { IS_IN_UTC = 1, UNIT };
	enum { MICROS = 2 };

	if (type.kind == TYPE_STRING || type.kind == TYPE_DATE) {
		thrift_write_empty(t, type.kind == TYPE_DATE ? AS_DATE : AS_STRING);
	} else if (type.kind == TYPE_DECIMAL) {
		thrift_begin_struct(t, AS_DECIMAL);
		thrift_write_i32(t, SCALE, type.scale);
		thrift_write_i32(t, PRECISION, type.precision);
		thrift_end_struct(t);
	} else {
		thrift_begin_struct(t, AS_TIMESTAMP);
		thrift_write_bool(t, IS_IN_UTC, type.kind == TYPE_TIMESTAMP);
		thrift_begin_struct(t, UNIT);
		thrift_write_empty(t, MICROS);
		thrift_end_struct(t);
		thrift_end_struct(t);
	}
}

enum element_field {
	TYPE = 1,
	LENGTH,
	REPETITION,
	NAME,
	CHILDREN,
	CONVERTED_TYPE,
	ELEMENT_SCALE,
	ELEMENT_PRECISION,
	LOGICAL_TYPE = 10
};

static void add_element(struct thrift_writer *t, const struct column *column)
{
	struct type stored = parquet_get_stored_type(column->type);
	struct parquet_storage s = parquet_get_storage(column->type);
	enum converted_type converted = get_converted_type(stored.kind);

	thrift_begin_struct(t, THRIFT_ITEM);
	thrift_write_i32(t, TYPE, (int32_t)s.physical);
	if (s.physical == FIXED_ARRAY)
		thrift_write_i32(t, LENGTH, (int32_t)s.width);
	thrift_write_i32(t, REPETITION, OPTIONAL);
	thrift_write_text(t, NAME, column->name);
	if (converted != NOT_CONVERTED) {
		thrift_write_i32(t, CONVERTED_TYPE, converted);
		if (converted == DECIMAL) {
			thrift_write_i32(t, ELEMENT_SCALE, stored.scale);
			thrift_write_i32(t, ELEMENT_PRECISION, stored.precision);
		}
		thrift_begin_struct(t, LOGICAL_TYPE);
		add_logical_type(t, stored);
		thrift_end_struct(t);
	}
	thrift_end_struct(t);
}

static void add_page_count(struct thrift_writer *t, enum parquet_page_type type,
			   enum parquet_encoding encoding, size_t count)
{
	enum { PAGE_TYPE = 1, ENCODING, COUNT };

	if (count == 0)
		return;
	thrift_begin_struct(t, THRIFT_ITEM);
	thrift_write_i32(t, PAGE_TYPE, (int32_t)type);
	thrift_write_i32(t, ENCODING, (int32_t)encoding);
	thrift_write_i32(t, COUNT, (int32_t)count);
	thrift_end_struct(t);
}

static void add_column_metadata(struct thrift_writer *t, const struct column *column,
				const struct column_summary *c, uint64_t rows)
{
	enum { PHYSICAL = 1, ENCODINGS, PATH, CODEC, VALUES, UNCOMPRESSED_SIZE, COMPRESSED_SIZE };
	enum { DATA_OFFSET = 9, DICTIONARY_OFFSET = 11, STATISTICS, PAGE_COUNTS };
	enum { NULL_COUNT = 3 };
	struct parquet_storage s = parquet_get_storage(column->type);
	size_t dictionaries = c->dictionary_pages > 0;

	thrift_write_i32(t, PHYSICAL, (int32_t)s.physical);
	thrift_begin_list(t, ENCODINGS, THRIFT_I32, 2 + dictionaries);
	thrift_write_i32(t, THRIFT_ITEM, PLAIN);
	thrift_write_i32(t, THRIFT_ITEM, RLE);
	if (dictionaries)
		thrift_write_i32(t, THRIFT_ITEM, RLE_DICTIONARY);
	thrift_begin_list(t, PATH, THRIFT_BINARY, 1);
	thrift_write_text(t, THRIFT_ITEM, column->name);
	thrift_write_i32(t, CODEC, ZSTD_CODEC);
	thrift_write_i64(t, VALUES, (int64_t)rows);
	thrift_write_i64(t, UNCOMPRESSED_SIZE, (int64_t)c->uncompressed);
	thrift_write_i64(t, COMPRESSED_SIZE, (int64_t)(c->end - c->start));
	thrift_write_i64(t, DATA_OFFSET, (int64_t)c->data_start);
	if (dictionaries)
		thrift_write_i64(t, DICTIONARY_OFFSET, (int64_t)c->start);
	thrift_begin_struct(t, STATISTICS);
	thrift_write_i64(t, NULL_COUNT, (int64_t)(rows - c->values));
	parquet_bounds_write(&c->bounds, &s, t);
	thrift_end_struct(t);
	thrift_begin_list(t, PAGE_COUNTS, THRIFT_STRUCT, 2 * dictionaries + (c->plain_pages > 0));
	add_page_count(t, DICTIONARY_PAGE, PLAIN, dictionaries);
	add_page_count(t, DATA_PAGE, RLE_DICTIONARY, c->dictionary_pages);
	add_page_count(t, DATA_PAGE, PLAIN, c->plain_pages);
}

void parquet_add_row_group(struct buf *groups, const struct schema *schema,
			   const struct column_summary *columns, uint64_t rows)
{
	enum { COLUMNS = 1, UNCOMPRESSED_SIZE, ROWS, OFFSET = 5, COMPRESSED_SIZE };
	enum { COLUMN_OFFSET = 2, METADATA };
	struct thrift_writer t = {.out = groups};
	uint64_t uncompressed = 0;

	thrift_begin_struct(&t, THRIFT_ITEM);
	thrift_begin_list(&t, COLUMNS, THRIFT_STRUCT, schema->count);
	for (size_t i = 0; i < schema->count; i++) {
		thrift_begin_struct(&t, THRIFT_ITEM);
		thrift_write_i64(&t, COLUMN_OFFSET, 0); /* the metadata is here and nowhere else */
		thrift_begin_struct(&t, METADATA);
		add_column_metadata(&t, &schema->columns[i], &columns[i], rows);
		thrift_end_struct(&t);
		thrift_end_struct(&t);
		uncompressed += columns[i].uncompressed;
	}
	thrift_write_i64(&t, UNCOMPRESSED_SIZE, (int64_t)uncompressed);
	thrift_write_i64(&t, ROWS, (int64_t)rows);
	thrift_write_i64(&t, OFFSET, (int64_t)columns[0].start);
	thrift_write_i64(&t, COMPRESSED_SIZE,
			 (int64_t)(columns[schema->count - 1].end - columns[0].start));
	thrift_end_struct(&t);
}

void parquet_add_footer(struct buf *out, const struct schema *schema, const struct buf *groups,
			size_t group_count, uint64_t rows)
{
	enum { VERSION = 1, SCHEMA, ROWS, ROW_GROUPS, CREATED_BY = 6, COLUMN_ORDERS };
	enum { ORDER_OF_TYPE = 1 };
	struct thrift_writer t = {.out = out};
	size_t start = out->length;

	thrift_begin_struct(&t, THRIFT_ITEM);
	thrift_write_i32(&t, VERSION, 1);
	thrift_begin_list(&t, SCHEMA, THRIFT_STRUCT, 1 + schema->count);
	thrift_begin_struct(&t, THRIFT_ITEM);
	thrift_write_text(&t, NAME, "schema");
	thrift_write_i32(&t, CHILDREN, (int32_t)schema->count);
	thrift_end_struct(&t);
	for (size_t i = 0; i < schema->count; i++)
		add_element(&t, &schema->columns[i]);
	thrift_write_i64(&t, ROWS, (int64_t)rows);
	thrift_begin_list(&t, ROW_GROUPS, THRIFT_STRUCT, group_count);
	buf_add(out, groups->data, groups->length);
	/* parquet-java distrusts the statistics of a writer whose name lacks this shape. */
	thrift_write_text(&t, CREATED_BY, "diffsync version " DIFFSYNC_VERSION " (build release)");
	thrift_begin_list(&t, COLUMN_ORDERS, THRIFT_STRUCT, schema->count);
	for (size_t i = 0; i < schema->count; i++) {
		thrift_begin_struct(&t, THRIFT_ITEM);
		thrift_write_empty(&t, ORDER_OF_TYPE);
		thrift_end_struct(&t);
	}
	thrift_end_struct(&t);
	parquet_add_trailer(out, out->length - start);
}

void parquet_add_trailer(struct buf *out, size_t footer_length)
{
	buf_add(out, &(uint32_t){htole32((uint32_t)footer_length)}, LENGTH_BYTES);
	buf_add_text(out, PARQUET_MAGIC);
}

bool parquet_find_footer(const struct buf *tail, struct thrift_reader *reader)
{
	if (tail->length < TRAILER_BYTES)
		return false;
	const uint8_t *end = (const uint8_t *)tail->data + tail->length - TRAILER_BYTES;
	if (memcmp(end + LENGTH_BYTES, PARQUET_MAGIC, strlen(PARQUET_MAGIC)) != 0 ||
	    load_32(end) > tail->length - TRAILER_BYTES)
		return false;
	*reader = (struct thrift_reader){.at = end - load_32(end), .end = end};
	return true;
}

size_t parquet_get_footer_bound(const struct schema *schema)
{
	const size_t fixed = 192; /* the numbers of the file, or of one column */
	size_t size = fixed;

	for (size_t i = 0; i < schema->count; i++)
		size += fixed + 2 * (BOUND_BYTES + strlen(schema->columns[i].name));
	return size;
}
