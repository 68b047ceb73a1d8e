/* A stream's columns to and from a file in bq's schema format. */
#pragma once
#include "protocol/schema.h"

/* JSON is a STRING to BigQuery and Glue. These comments tell such a column from other text. */
#define COMMENT_JSON "JSON text"
#define COMMENT_BINARY_SET COMMENT_JSON ": a set of BYTES, in base64"

/* Adds the file's columns to `schema`. */
MUST_CHECK int schema_read_file(struct schema *schema, const char *path, struct error *err);
/* Writes the schema to stdout in that same format. */
MUST_CHECK int schema_print(const struct schema *schema, struct error *err);
/* The checked fields in such a file, to free, or NULL. */
json_t *bq_fields_read_file(const char *path, struct error *err);
