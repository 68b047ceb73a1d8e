/* Read and write Thrift's compact protocol, as much of it as Parquet's metadata needs. */
#pragma once
#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

enum thrift_type {
	THRIFT_TRUE = 1,
	THRIFT_FALSE = 2,
	THRIFT_I32 = 5,
	THRIFT_I64 = 6,
	THRIFT_BINARY = 8,
	THRIFT_LIST = 9,
	THRIFT_STRUCT = 12
};

/* A list of this many items or more has its count in a varint after the header. */
#define THRIFT_LONG_LIST 15

/* The id of what is not a field: an item of a list, or the outermost struct. */
#define THRIFT_ITEM 0

/* Set `out`; the rest starts as 0. The ids in a struct must rise, by at most 15 at a time. */
struct thrift_writer {
	struct buf *out;
	int depth;
	int last_id[8];
};

void buf_add_varint(struct buf *out, uint64_t value);

void thrift_write_bool(struct thrift_writer *t, int id, bool value);
void thrift_write_i32(struct thrift_writer *t, int id, int32_t value);
void thrift_write_i64(struct thrift_writer *t, int id, int64_t value);
void thrift_write_binary(struct thrift_writer *t, int id, const void *data, size_t length);
void thrift_write_text(struct thrift_writer *t, int id, const char *text);
/* The items follow. */
void thrift_begin_list(struct thrift_writer *t, int id, enum thrift_type type, size_t count);
void thrift_begin_struct(struct thrift_writer *t, int id);
void thrift_end_struct(struct thrift_writer *t);
/* A struct without fields, which is how a union encodes most of its choices. */
void thrift_write_empty(struct thrift_writer *t, int id);

/* Reads what the functions above write. After an error, every read returns 0. */
struct thrift_reader {
	const uint8_t *at, *end;
	bool has_failed;
};

uint64_t thrift_read_varint(struct thrift_reader *reader);
/* Returns the item count of a list of structs. */
uint64_t thrift_read_list_header(struct thrift_reader *reader);
/* Returns the type of the next field and advances `id` to it, or 0 at the end of the struct.
 * This and thrift_copy_value() append the bytes that they read to `out`, unless it is NULL. */
unsigned thrift_copy_field_header(struct thrift_reader *reader, unsigned *id, struct buf *out);
void thrift_copy_value(struct thrift_reader *reader, unsigned type, struct buf *out);
