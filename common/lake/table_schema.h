/* The format, partition keys and column types of a table's files. */
#pragma once
#include "protocol/header.h"

/* Starts as {0}. Any pointer may be NULL. */
struct table_schema {
	bool exists;	    /* false until a commit has written files */
	char *file_pattern; /* of the names, with each partition key and the format */
	/* By key, its source column and time zone. Version 0.1.0 did not record them. */
	json_t *partition_keys;
	json_t *columns;	 /* by name, the type */
	json_t *dropped_columns; /* the same for those of replaced files; a catalog keeps them */
	json_t *unknown_members;
};

struct table_schema table_schema_from_json(const json_t *object); /* accepts NULL */
json_t *table_schema_to_json(const struct table_schema *schema);  /* NULL unless it exists */
void table_schema_release(struct table_schema *schema);

/* Adds the stream's columns. With `is_replace`, all others become dropped columns. */
void table_schema_update(struct table_schema *schema, const struct header *header, bool is_replace);
/* Each fails if the stream differs from `schema`. */
MUST_CHECK int table_schema_check_partitioning(const struct table_schema *schema,
					       const struct header *header, struct error *err);
MUST_CHECK int table_schema_check_types(const struct table_schema *schema,
					const struct header *header, struct error *err);
/* Compares types as a query engine sees them, dropped columns included. */
MUST_CHECK int table_schema_check_stored_types(const struct table_schema *schema,
					       const struct header *header, struct error *err);
