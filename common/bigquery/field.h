/* BigQuery's columns, kept as the API's own JSON so that whatever we do not know of survives. */
#pragma once
#include "protocol/schema.h"

/* In a merged table, the snapshot time of the run that last wrote the row. */
#define ROW_VERSION_COLUMN "_diffsync_at"
/* In named staging, the load that the row came from. */
#define LOAD_ID_COLUMN "_diffsync_load"
/* In the description of the column that a table's soft deletes set. It keeps a run that forgets
 * --soft-delete from removing rows. */
#define SOFT_DELETE_MARK "When diffsync found this row deleted at its source"

/* In the description of a column that the source once had: see bigquery/dropped_columns.h. */
#define DROPPED_COLUMN_MARK "diffsync writes NULL here when the source lacks this column"

enum bq_type {
	BQ_UNKNOWN_TYPE,
	BQ_BOOL,
	BQ_INT64,
	BQ_FLOAT64,
	BQ_NUMERIC,
	BQ_BIGNUMERIC,
	BQ_STRING,
	BQ_BYTES,
	BQ_DATE,
	BQ_TIME,
	BQ_DATETIME,
	BQ_TIMESTAMP,
	BQ_INTERVAL,
	BQ_RANGE,
	BQ_JSON,
	BQ_GEOGRAPHY,
	BQ_STRUCT,
};

/* How many digits an exact number can have before and after the point. */
struct digits {
	int64_t integer_digits, fraction_digits;
};

const char *bq_field_get_name(const json_t *field);
/* The type as SQL names it (INT64, not INTEGER), without parameters; "" if it is unknown. */
const char *bq_field_get_type_name(const json_t *field);
/* For a REPEATED field, the type of its elements. */
enum bq_type bq_field_get_type(const json_t *field);
/* False for a REPEATED field. */
bool bq_field_has_type(const json_t *field, enum bq_type type);
bool bq_field_is_repeated(const json_t *field);
/* Whether values can be compared and sorted. */
bool bq_field_is_ordered(const json_t *field);
/* Whether the name is one of the columns that steer a commit, and are not the source's data. */
bool bq_field_is_reserved(const json_t *field);
/* False unless the type is INT64, NUMERIC or BIGNUMERIC. */
bool bq_field_get_digits(const json_t *field, struct digits *digits);
/* Appends the whole type, such as ARRAY<STRUCT<`a` INT64>>. */
void bq_field_add_type(struct buf *sql, const json_t *field, bool with_parameters);
bool bq_fields_have_same_type(const json_t *a, const json_t *b, bool with_parameters);
/* Reads a type such as JSON or NUMERIC(12,2). Returns NULL if it is none. */
json_t *bq_field_parse(const char *name, const char *type);

/* Finds fields by name, whatever its case, in constant time. Starts as {0}. */
struct bq_field_index {
	json_t *by_folded_name;
};

/* Replaces what `index` held. `fields` may be NULL. */
void bq_field_index_build(struct bq_field_index *index, const json_t *fields);
void bq_field_index_add(struct bq_field_index *index, json_t *field);
json_t *bq_field_index_find(const struct bq_field_index *index, const char *name); /* or NULL */
void bq_field_index_release(struct bq_field_index *index);

/* Whether the field's description has that sentence, by which a table stores a setting. */
bool bq_field_has_mark(const json_t *field, const char *sentence);
void bq_field_add_mark(json_t *field, const char *sentence);

/* The field of that name, whatever its case, or NULL. For many look-ups, use an index. */
json_t *bq_fields_find(const json_t *fields, const char *name);
/* Google does not say whether a query's result, which is all NULLABLE, may be written to a table
 * with such a field. DML may. */
bool bq_fields_have_required(const json_t *fields);
/* The TIMESTAMP field that has SOFT_DELETE_MARK, or NULL. */
json_t *bq_fields_find_soft_delete(const json_t *fields);
const char *bq_type_from_stream(struct type type);
/* The fields of a stream. Decimals keep their precision, which decides what casts are exact. */
json_t *bq_fields_from_stream(const struct schema *schema);
/* A copy with only names and types: nothing that rounds, rejects or hides a value. */
json_t *bq_fields_strip_attributes(const json_t *fields);
/* Checks fields that came from a file or a receipt; the functions above rely on it. */
MUST_CHECK int bq_fields_check(const json_t *fields, struct error *err);
