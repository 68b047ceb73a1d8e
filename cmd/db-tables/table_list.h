/* One line of the listing: a table, and how to sync it. */
#pragma once
#include "base/buf.h"
#include "base/error.h"

#include <stdbool.h>

enum table_entry_field {
	FIELD_TABLE,
	FIELD_TARGET,
	FIELD_KEY,
	FIELD_CURSOR,
	FIELD_INDEXED,
	FIELD_ROWS,
	FIELD_STRATEGY,
	FIELD_OPTIONS,
	FIELD_COUNT,
};

/* Starts as {0}. A field is NULL where it does not apply. */
struct table_entry {
	char *fields[FIELD_COUNT];
};

/* Starts as {0}. */
struct table_list {
	struct table_entry *entries;
	size_t count;
};

struct table_entry *table_list_add(struct table_list *tables);
/* Reads a listing that the user has edited, and checks each line. */
MUST_CHECK int table_list_parse(struct table_list *tables, const char *text, size_t length,
				struct error *err);
/* Fails if two tables would be written to one target. */
MUST_CHECK int table_list_check_targets(const struct table_list *tables, struct error *err);
void table_list_add_heading(struct buf *out);
void table_entry_add_tsv(struct buf *out, const struct table_entry *entry);
void table_entry_add_json(struct buf *out, const struct table_entry *entry);
void table_list_release(struct table_list *tables);
