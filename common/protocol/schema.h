/* The columns and key of a stream. */
#pragma once
#include "base/json.h"
#include "protocol/type.h"

#define SCHEMA_MAX_COLUMNS 10000
/* A bool column that is true in a row which stands for the deletion of its key. */
#define DELETED_COLUMN "_diffsync_deleted"
/* A string column of the key that holds the header's `shard_id` in every row. */
#define SOURCE_ID_COLUMN "_source_id"
/* A counter in the end marker: the target has several rows for this many of the keys. */
#define DUPLICATED_COUNTER "duplicated"

/* What a column's JSON values were, where nobody declared its type. Such a type describes one batch
 * only, so a destination that has the column already keeps its own type (see bigquery/cast.h). */
enum inference {
	INFERRED_NONE,
	INFERRED_NULL,	    /* string: there is no value */
	INFERRED_TYPED,	    /* values of one JSON type other than string */
	INFERRED_STRING,    /* string: only strings */
	INFERRED_MIXED,	    /* string: a field is a JSON string unless text_resembles_json() */
	INFERRED_AMBIGUOUS, /* string: mixed, and one of the strings resembles JSON too */
	INFERENCE_COUNT,
};

struct column {
	char *name;
	struct type type;
	char *comment; /* or NULL */
	enum inference inference;
};

/* Starts as {0}, and owns all that it points to. */
struct schema {
	struct column *columns;
	size_t count;
	size_t *key; /* indexes into `columns` */
	size_t key_count;
};

/* The name in markers and receipts; NULL for INFERRED_NONE. */
const char *inference_get_name(enum inference inference);
/* INFERRED_NONE for NULL and for any other text. */
enum inference inference_parse(const char *name);

/* The result is valid until the next call. */
struct column *schema_add(struct schema *schema, const char *name, struct type type);
void schema_add_key(struct schema *schema, size_t index);
/* The index of the column with exactly that name, or -1. */
int schema_find(const struct schema *schema, const char *name);
bool schema_is_key(const struct schema *schema, size_t index);
/* Whether two columns have the same name apart from case, and if so their indexes. */
bool schema_find_collision(const struct schema *schema, size_t *first, size_t *second);
/* For a stage that can change values: no column is known to hold only NULL any longer. */
void schema_reset_null_inference(struct schema *schema);
/* Sets the members "columns" and "key" of `object`. */
void schema_to_json(const struct schema *schema, json_t *object);
MUST_CHECK int schema_from_json(struct schema *schema, const json_t *object, struct error *err);
void schema_release(struct schema *schema);
