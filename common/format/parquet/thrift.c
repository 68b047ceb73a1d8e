#include "format/parquet/thrift.h"

#define MAX_DEPTH 16

void buf_add_varint(struct buf *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buf_add_char(out, (char)(value | 0x80));
	buf_add_char(out, (char)value);
}

static void add_field(struct thrift_writer *t, int id, int type)
{
	if (id == THRIFT_ITEM)
		return;
	buf_add_char(t->out, (char)((id - t->last_id[t->depth]) << 4 | type));
	t->last_id[t->depth] = id;
}

static void add_integer(struct thrift_writer *t, int id, enum thrift_type type, int64_t value)
{
	add_field(t, id, (int)type);
	buf_add_varint(t->out, (uint64_t)value << 1 ^ -(uint64_t)(value < 0));
}

void thrift_write_bool(struct thrift_writer *t, int id, bool value)
{
	add_field(t, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_write_i32(struct thrift_writer *t, int id, int32_t value)
{
	add_integer(t, id, THRIFT_I32, value);
}

void thrift_write_i64(struct thrift_writer *t, int id, int64_t value)
{
	add_integer(t, id, THRIFT_I64, value);
}

void thrift_write_binary(struct thrift_writer *t, int id, const void *data, size_t length)
{
	add_field(t, id, THRIFT_BINARY);
	buf_add_varint(t->out, length);
	buf_add(t->out, data, length);
}

void thrift_write_text(struct thrift_writer *t, int id, const char *text)
{
	thrift_write_binary(t, id, text, strlen(text));
}

void thrift_begin_list(struct thrift_writer *t, int id, enum thrift_type type, size_t count)
{
	add_field(t, id, THRIFT_LIST);
	buf_add_char(t->out,
		     (char)((count < THRIFT_LONG_LIST ? count : THRIFT_LONG_LIST) << 4 | type));
	if (count >= THRIFT_LONG_LIST)
		buf_add_varint(t->out, count);
}

void thrift_begin_struct(struct thrift_writer *t, int id)
{
	add_field(t, id, THRIFT_STRUCT);
	t->last_id[++t->depth] = 0;
}

void thrift_end_struct(struct thrift_writer *t)
{
	buf_add_char(t->out, 0);
	t->depth--;
}

void thrift_write_empty(struct thrift_writer *t, int id)
{
	thrift_begin_struct(t, id);
	thrift_end_struct(t);
}

static uint8_t read_byte(struct thrift_reader *reader)
{
	reader->has_failed |= reader->at == reader->end;
	return reader->has_failed ? 0 : *reader->at++;
}

uint64_t thrift_read_varint(struct thrift_reader *reader)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = read_byte(reader);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	reader->has_failed = true;
	return 0;
}

static uint64_t read_item_count(struct thrift_reader *reader, unsigned *item_type)
{
	uint8_t header = read_byte(reader);

	*item_type = header & 0xf;
	return header >> 4 == THRIFT_LONG_LIST ? thrift_read_varint(reader) : header >> 4;
}

uint64_t thrift_read_list_header(struct thrift_reader *reader)
{
	unsigned item_type;
	uint64_t count = read_item_count(reader, &item_type);

	reader->has_failed |= item_type != THRIFT_STRUCT;
	return reader->has_failed ? 0 : count;
}

unsigned thrift_copy_field_header(struct thrift_reader *reader, unsigned *id, struct buf *out)
{
	uint8_t header = read_byte(reader);
	unsigned id_delta = header >> 4, type = header & 0xf;

	if (out)
		buf_add_char(out, (char)header);
	*id += id_delta;
	reader->has_failed |= header && (!id_delta || !type); /* add_field() writes only deltas */
	return reader->has_failed ? 0 : type;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static void skip_value(struct thrift_reader *reader, unsigned type, int depth)
{
	unsigned id = 0;

	if (depth > MAX_DEPTH) {
		reader->has_failed = true;
	} else if (type == THRIFT_I32 || type == THRIFT_I64) {
		thrift_read_varint(reader);
	} else if (type == THRIFT_BINARY) {
		for (uint64_t n = thrift_read_varint(reader); n && !reader->has_failed; n--)
			read_byte(reader);
	} else if (type == THRIFT_LIST) {
		uint64_t count = read_item_count(reader, &type);

		reader->has_failed |= count && type <= THRIFT_FALSE; /* no list holds bool */
		for (; count && !reader->has_failed; count--)
			skip_value(reader, type, depth + 1);
	} else if (type == THRIFT_STRUCT) {
		while ((type = thrift_copy_field_header(reader, &id, NULL)))
			skip_value(reader, type, depth + 1);
	} else {
		reader->has_failed |= type != THRIFT_TRUE && type != THRIFT_FALSE;
	}
}

void thrift_copy_value(struct thrift_reader *reader, unsigned type, struct buf *out)
{
	const uint8_t *start = reader->at;

	skip_value(reader, type, 0);
	if (out)
		buf_add(out, start, (size_t)(reader->at - start));
}
