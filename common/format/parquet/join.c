/* Row groups are copied field by field in Thrift's compact protocol; only file offsets change. */
#include "format/parquet/join.h"

#include "format/parquet/internal.h"

/* The structs of parquet.thrift that hold file offsets, and their field ids. */
enum struct_kind { ROW_GROUP, COLUMN_CHUNK, COLUMN_METADATA };
enum { FILE_ROW_COUNT = 3, FILE_ROW_GROUPS = 4 };
enum { GROUP_COLUMNS = 1, GROUP_OFFSET = 5, CHUNK_METADATA = 3 };
enum { DATA_PAGE_OFFSET = 9, DICTIONARY_PAGE_OFFSET = 11 };

static bool is_file_offset(enum struct_kind kind, unsigned id)
{
	if (kind == COLUMN_METADATA)
		return id == DATA_PAGE_OFFSET || id == DICTIONARY_PAGE_OFFSET;
	return kind == ROW_GROUP && id == GROUP_OFFSET;
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each struct_kind */
static void copy_struct(struct thrift_reader *reader, enum struct_kind kind, uint64_t base,
			struct buf *out)
{
	for (unsigned id = 0, type; (type = thrift_copy_field_header(reader, &id, out));) {
		if (type == THRIFT_I64 && is_file_offset(kind, id)) {
			buf_add_varint(out, thrift_read_varint(reader) + 2 * base); /* zigzag */
		} else if (type == THRIFT_LIST && kind == ROW_GROUP && id == GROUP_COLUMNS) {
			uint64_t count = thrift_read_list_header(reader);

			thrift_begin_list(&(struct thrift_writer){.out = out}, THRIFT_ITEM,
					  THRIFT_STRUCT, count);
			for (; count && !reader->has_failed; count--)
				copy_struct(reader, COLUMN_CHUNK, base, out);
		} else if (type == THRIFT_STRUCT && kind == COLUMN_CHUNK && id == CHUNK_METADATA) {
			copy_struct(reader, COLUMN_METADATA, base, out);
		} else {
			thrift_copy_value(reader, type, out);
		}
	}
}

/* The fields of FileMetaData up to row_groups are required, so each id delta is 1. */
static void expect_field(struct thrift_reader *reader, unsigned expected_type)
{
	unsigned id_delta = 0, type = thrift_copy_field_header(reader, &id_delta, NULL);

	reader->has_failed |= type != expected_type || id_delta != 1;
}

bool parquet_join_add_footer(struct parquet_join *join, const struct buf *tail, uint64_t base,
			     size_t *data_length)
{
	const uint8_t *start = (const uint8_t *)tail->data;
	struct thrift_reader reader;

	if (!parquet_find_footer(tail, &reader))
		return false;
	*data_length = join->prefix_start = (size_t)(reader.at - start);
	join->suffix_end = (size_t)(reader.end - start);
	expect_field(&reader, THRIFT_I32); /* version */
	thrift_read_varint(&reader);
	expect_field(&reader, THRIFT_LIST); /* schema */
	thrift_copy_value(&reader, THRIFT_LIST, NULL);
	join->prefix_end = (size_t)(reader.at - start);
	expect_field(&reader, THRIFT_I64);
	join->row_count += thrift_read_varint(&reader) / 2;
	expect_field(&reader, THRIFT_LIST);
	uint64_t count = thrift_read_list_header(&reader);
	join->row_group_count += count;
	for (; count && !reader.has_failed; count--)
		copy_struct(&reader, ROW_GROUP, base, &join->row_groups);
	join->suffix_start = (size_t)(reader.at - start);
	return !reader.has_failed;
}

void parquet_join_write_footer(const struct parquet_join *join, const struct buf *tail,
			       struct buf *out)
{
	struct thrift_writer thrift = {.out = out, .last_id = {FILE_ROW_COUNT - 1}};
	size_t start = out->length;

	buf_add(out, tail->data + join->prefix_start, join->prefix_end - join->prefix_start);
	thrift_write_i64(&thrift, FILE_ROW_COUNT, (int64_t)join->row_count);
	thrift_begin_list(&thrift, FILE_ROW_GROUPS, THRIFT_STRUCT, (size_t)join->row_group_count);
	buf_add(out, join->row_groups.data, join->row_groups.length);
	buf_add(out, tail->data + join->suffix_start, join->suffix_end - join->suffix_start);
	parquet_add_trailer(out, out->length - start);
}
