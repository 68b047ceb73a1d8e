#include "format/parquet/footer_filter.h"

#include "format/parquet/internal.h"

/* The values of parquet.thrift that depend on the set of columns, and their field ids. */
enum footer_node {
	OTHER,
	METADATA,
	ELEMENTS,
	ROOT_ELEMENT,
	CHILD_COUNT,
	ROW_GROUPS,
	ROW_GROUP,
	COLUMN_LIST
};
enum {
	FILE_SCHEMA = 2,
	FILE_ROW_GROUPS = 4,
	FILE_COLUMN_ORDERS = 7,
	GROUP_COLUMNS = 1,
	ELEMENT_CHILDREN = 5
};

struct footer_filter {
	struct thrift_reader reader;
	const bool *omitted;
	size_t column_count, kept_count;
	struct buf out;
};

static enum footer_node get_field_node(enum footer_node parent, unsigned id)
{
	if (parent == METADATA && id == FILE_SCHEMA)
		return ELEMENTS;
	if (parent == METADATA && id == FILE_ROW_GROUPS)
		return ROW_GROUPS;
	if ((parent == METADATA && id == FILE_COLUMN_ORDERS) ||
	    (parent == ROW_GROUP && id == GROUP_COLUMNS))
		return COLUMN_LIST;
	return parent == ROOT_ELEMENT && id == ELEMENT_CHILDREN ? CHILD_COUNT : OTHER;
}

/* NOLINTBEGIN(misc-no-recursion): get_field_node() allows two levels of lists */
static void filter_struct(struct footer_filter *filter, enum footer_node node);

static void filter_list(struct footer_filter *filter, enum footer_node node)
{
	struct thrift_reader *reader = &filter->reader;
	uint64_t count = thrift_read_list_header(reader);
	bool lists_columns = node != ROW_GROUPS;
	size_t root_count = node == ELEMENTS;

	reader->has_failed |= lists_columns && count != root_count + filter->column_count;
	thrift_begin_list(&(struct thrift_writer){.out = &filter->out}, THRIFT_ITEM, THRIFT_STRUCT,
			  lists_columns ? root_count + filter->kept_count : count);
	if (root_count)
		filter_struct(filter, ROOT_ELEMENT);
	for (uint64_t i = 0; !reader->has_failed && i < count - root_count; i++) {
		if (lists_columns)
			thrift_copy_value(reader, THRIFT_STRUCT,
					  filter->omitted[i] ? NULL : &filter->out);
		else
			filter_struct(filter, ROW_GROUP);
	}
}

static void filter_struct(struct footer_filter *filter, enum footer_node node)
{
	struct thrift_reader *reader = &filter->reader;

	for (unsigned id = 0, type; (type = thrift_copy_field_header(reader, &id, &filter->out));) {
		enum footer_node field = get_field_node(node, id);

		if (field == OTHER) {
			thrift_copy_value(reader, type, &filter->out);
		} else if (field == CHILD_COUNT && type == THRIFT_I32) {
			thrift_read_varint(reader);
			buf_add_varint(&filter->out, 2 * filter->kept_count); /* zigzag */
		} else if (field != CHILD_COUNT && type == THRIFT_LIST) {
			filter_list(filter, field);
		} else {
			reader->has_failed = true;
		}
	}
}
/* NOLINTEND(misc-no-recursion) */

bool parquet_omit_columns(struct buf *tail, const bool *omitted, size_t column_count)
{
	struct footer_filter filter = {.omitted = omitted, .column_count = column_count};

	if (!parquet_find_footer(tail, &filter.reader))
		return false;
	size_t data_length = (size_t)((const char *)filter.reader.at - tail->data);
	for (size_t i = 0; i < column_count; i++)
		filter.kept_count += !omitted[i];
	filter_struct(&filter, METADATA);
	tail->length = data_length;
	buf_add(tail, filter.out.data, filter.out.length);
	parquet_add_trailer(tail, filter.out.length);
	buf_release(&filter.out);
	return !filter.reader.has_failed;
}
