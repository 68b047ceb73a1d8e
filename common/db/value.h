/* Typed columns and their values, as a scan or any other source of rows gives them. */
#pragma once
#include "protocol/type.h"

#include <stddef.h>
#include <stdint.h>

struct db_column {
	char *name;
	struct type type;
	char *charset;	/* the caller may set it, to read the bytes in another character set */
	unsigned width; /* a time's digits after the point */
	/* The driver's own. */
	int wire_type, element_wire_type;
	uint32_t source_type, source_table;
	int source_column;
};

/* Starts as {0}. */
struct db_columns {
	struct db_column *items;
	size_t count;
};

enum db_value_kind {
	DB_NULL,
	DB_BOOL,	 /* `integer` */
	DB_INTEGER,	 /* `integer` */
	DB_FLOAT,	 /* `single` */
	DB_DOUBLE,	 /* `real` */
	DB_TIME,	 /* `integer`: microseconds, within the range of the column's type */
	DB_DECIMAL,	 /* text: digits, perhaps NaN, perhaps more than the type says */
	DB_FORMATTED,	 /* text that needs no escape */
	DB_UTF8,	 /* text that the server has validated */
	DB_TEXT,	 /* text that may not be UTF-8 */
	DB_BYTES,	 /* text */
	DB_ZERO_DATE,	 /* MySQL's 0000-00-00 */
	DB_TOO_EARLY,	 /* text: a time below the range */
	DB_TOO_LATE,	 /* text: a time above the range */
	DB_INVALID_DATE, /* text: 2024-02-30 */
	DB_UNREADABLE,	 /* text: bytes that mean nothing in the column's character set or type */
};

struct db_value {
	enum db_value_kind kind;
	uint32_t length;
	union {
		int64_t integer;
		float single;
		double real;
		const char *text;
	};
};

void db_columns_release(struct db_columns *columns);
