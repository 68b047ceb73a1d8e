/* What the markers of NDJSON say when its records have no fixed columns, as DynamoDB's items. The
 * header's columns are then only the key, and its `format` is one of these. */
#pragma once
#include "protocol/schema.h"

#define FORMAT_TYPED "dynamodb-" /* then a layout, as ddb-to-json names it */
#define FORMAT_DOCUMENTS "documents"

/* Changes may hold a key many times. This member is digits, padded to sort in the writes' order. */
#define SEQUENCE_COLUMN "_ddb_sequence"

/* JSON cannot tell base64 from text, so the end marker counts each attribute's binary values. A
 * counter's name is one of these, then the attribute's. */
#define COUNTER_BINARY "binary:"
#define COUNTER_BINARY_SET "binary_set:"

/* For a stage that assumes the header's columns are all that the records have. */
MUST_CHECK int documents_reject_format(const char *format, struct error *err);
/* Adds a key attribute of DynamoDB's type "S", "N" or "B". NULL counts as "S". */
void documents_add_key(struct schema *schema, const char *attribute, const char *type);
