/* Map a source's columns to those of a stream: names, types, key and masks. */
#pragma once
#include "db/catalog.h"
#include "protocol/schema.h"

enum bad_value_policy { BAD_VALUE_STOP, BAD_VALUE_NULL, BAD_VALUE_CLAMP };

enum mask_kind { MASK_NONE, MASK_NULL, MASK_HMAC };

/* As the user typed them. */
struct column_options {
	struct list key, excluded;				   /* column names */
	struct list types, renames, charsets, on_bad_value, masks; /* COLUMN=VALUE */
};

struct mapped_column {
	size_t from; /* in `columns`, and in a row's values */
	enum bad_value_policy policy;
	enum mask_kind mask;
};

/* The caller sets all but `items`. The pointers are borrowed. */
struct column_mapping {
	const char *source_name;      /* for messages */
	const struct db_table *table; /* gives the primary key and the comments */
	struct db_columns *columns;   /* of the source's rows */
	size_t internal_count;	      /* of trailing `columns` that are not sent */
	const struct column_options *options;
	bool has_table_columns; /* so an excluded name may be in `table` only */
	bool converts_charsets; /* as in struct db_dialect */
	bool has_zone;		/* zone_select() has been called */
	struct schema *schema;	/* starts empty */
	/* One for each column of `schema`, and capacity for the internal ones and one more. */
	struct mapped_column *items;
};

/* Fills `schema` and `items`, and applies --charset to `columns`. */
MUST_CHECK int column_mapping_build(struct column_mapping *m, struct error *err);
/* The index in `schema` of the column that the user means by `name`, or -1. */
int column_mapping_find(const struct column_mapping *m, const char *name);
/* The hashes of the excluded and masked columns, for the header; NULL if there are none. */
json_t *column_mapping_list_redacted(const struct column_mapping *m);
void column_mapping_release(struct column_mapping *m);

/* The source of the column at `index` in `schema`. */
static inline struct db_column *column_mapping_get_source(const struct column_mapping *m,
							  size_t index)
{
	return &m->columns->items[m->items[index].from];
}
