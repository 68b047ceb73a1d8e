/* Requests on tables and datasets. */
#pragma once
#include "bigquery/client.h"

/* The API's Table resource. {0} stands for a table that does not exist. */
struct bq_table {
	json_t *resource; /* owned, with the members that are not parsed; the rest point into it */
	json_t *fields, *labels;
	const char *id, *type, *location, *etag, *description, *kms_key;
	int64_t row_count, byte_count; /* 0 if not reported */
	int64_t created_ms, modified_ms;
	bool is_base_table; /* not a view, a snapshot or an external table */
	bool has_streaming_buffer;
};

/* Takes ownership of `resource`, which may be NULL. */
struct bq_table bq_table_from_json(json_t *resource);
void bq_table_release(struct bq_table *table);

/* Sets `*table` to {0} if there is no such table, or no such dataset. */
MUST_CHECK int bq_table_get(struct bq *bq, const struct bq_table_name *name, struct bq_table *table,
			    struct error *err);
/* Adds the name to `resource`. If the table exists, as after a lost reply, gives it as it is. */
MUST_CHECK int bq_table_create(struct bq *bq, const struct bq_table_name *name, json_t *resource,
			       struct bq_table *table, struct error *err);
struct buf bq_table_build_url(const struct bq *bq, const struct bq_table_name *name);
/* Drops the table, or says in a note that it could not. */
void bq_table_discard(struct bq *bq, const struct bq_table_name *name);

/* The location of the table's dataset, to free. Creates the dataset if it may, and the settings say
 * so. */
char *bq_dataset_locate(struct bq *bq, const struct bq_table_name *name, bool may_create,
			struct error *err);
