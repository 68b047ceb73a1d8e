/* Turn the lines of a row stream into JSON objects. */
#pragma once
#include "stream/reader.h"

struct ndjson_options {
	bool inline_json; /* write json columns as JSON values instead of strings */
	bool omit_nulls;
};

struct ndjson;

/* Borrows `header`. For one thread at a time. */
struct ndjson *ndjson_new(const struct header *header, const struct ndjson_options *options);
/* Appends a line to `out` for each row. Rejects text that is not UTF-8, a value that is not of its
 * column's type, and a record over BigQuery's limit. */
MUST_CHECK int ndjson_convert(struct ndjson *n, const struct lines *rows, struct buf *out,
			      struct error *err);
void ndjson_free(struct ndjson *n); /* accepts NULL */
