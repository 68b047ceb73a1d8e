/* Write the lines of a row stream as Parquet: v1 data pages, PLAIN and RLE_DICTIONARY, zstd.
 *
 * Every column is optional, and has its stream's name.
 *
 *   stream type        Parquet                                BigQuery makes it     Glue
 *   bool               BOOLEAN                                BOOL                  boolean
 *   int64              INT64                                  INT64                 bigint
 *   float64            DOUBLE                                 FLOAT64               double
 *   decimal, p 1-9     INT32 DECIMAL(p,s)                     by decimalTargetTypes decimal(p,s)
 *   decimal, p 10-18   INT64 DECIMAL(p,s)                     the same              decimal(p,s)
 *   decimal, p 19-38   FIXED_LEN_BYTE_ARRAY DECIMAL(p,s)      the same              decimal(p,s)
 *   any other decimal  STRING, in the stream's format         STRING                string
 *   string, json       STRING                                 STRING                string
 *   bytes              BYTE_ARRAY                             BYTES                 binary
 *   date               INT32 DATE                             DATE                  date
 *   time               STRING, in the stream's format         STRING                string
 *   datetime           INT64 TIMESTAMP(MICROS), not in UTC    TIMESTAMP             timestamp
 *   timestamp          INT64 TIMESTAMP(MICROS), in UTC        TIMESTAMP             timestamp
 *
 * Athena has no time type and no decimal over 38 digits, and BigQuery loads no column that is
 * annotated as JSON, hence the strings. BigQuery documents no way to DATETIME: load a datetime as
 * TIMESTAMP, and DATETIME(column, 'UTC') is the source's value. */
#pragma once
#include "stream/chunk_file.h"
#include "stream/reader.h"

#define PARQUET_DECIMAL_DIGITS 38
#define PARQUET_DEFAULT_LEVEL 1

/* The type that a reader of the file finds in a column of type `type`. */
static inline struct type parquet_get_stored_type(struct type type)
{
	bool is_wide = type.precision == 0 || type.precision > PARQUET_DECIMAL_DIGITS;

	if (type.kind == TYPE_JSON || type.kind == TYPE_TIME ||
	    (type.kind == TYPE_DECIMAL && is_wide))
		return (struct type){.kind = TYPE_STRING};
	return type;
}

/* Turns a block of rows into a page for each column. Threads have one each. */
struct parquet_block;

/* The preferred size of a block of rows, in bytes. */
size_t parquet_choose_block_size(const struct schema *schema);
/* Borrows `header`. `level` is zstd's. */
struct parquet_block *parquet_block_new(const struct header *header, int level);
/* Rejects text that is not UTF-8, and a value that is not of its column's type. */
MUST_CHECK int parquet_block_encode(struct parquet_block *b, const struct lines *rows,
				    struct error *err);
void parquet_block_free(struct parquet_block *b); /* accepts NULL */

/* Collects blocks into row groups and files, and sends each file once it is full. */
struct parquet_writer;

/* Borrows both. */
struct parquet_writer *parquet_writer_new(const struct schema *schema, struct chunk_file *file);
MUST_CHECK int parquet_writer_add(struct parquet_writer *w, struct parquet_block *b,
				  struct error *err);
/* Sends the file in progress, if there is one. */
MUST_CHECK int parquet_writer_flush(struct parquet_writer *w, struct error *err);
void parquet_writer_free(struct parquet_writer *w); /* accepts NULL */
