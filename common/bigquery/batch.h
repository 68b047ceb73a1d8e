/* A batch: one run's rows in staging tables, and the receipt that describes them. */
#pragma once
#include "bigquery/client.h"
#include "bigquery/field.h"
#include "bigquery/staging_info.h"
#include "protocol/write_policy.h"

/* Marks the private tables of a load, which may be incomplete. */
#define STAGING_LABEL "diffsync_staging"
#define STAGING_INFIX "_diffsync_"

struct bq_batch {
	struct receipt *receipt; /* owned */
	json_t *key;		 /* owned; names as in `fields` */
	struct bq_staging_info staging;
	json_t *fields, *tables; /* of `staging`; `tables` is NULL if none may be dropped */
	struct bq_field_index field_index; /* of `fields` */
	int64_t snapshot;
	bool has_row_version;	 /* the target is to have ROW_VERSION_COLUMN */
	bool replaces;		 /* it is committed even if it has no rows */
	bool rebuilds;		 /* bq-load --rebuild */
	bool may_rewrite_schema; /* the replace may change column types; a rebuild may drop columns
				  */
};

/* Takes ownership of `receipt`. The key is that of `settings`, else the stream's. Release the batch
 * even after a failure. */
MUST_CHECK int bq_batch_open(struct bq_batch *batch, struct receipt *receipt,
			     const struct bq_settings *settings, struct error *err);
void bq_batch_release(struct bq_batch *batch); /* accepts {0} */
/* The staged field of that name, whatever its case, or NULL. */
json_t *bq_batch_find_field(const struct bq_batch *batch, const char *name);
struct redactions bq_batch_get_redactions(const struct bq_batch *batch);

/* For write_policy_reject_snapshot(), where the table has rows of `later_snapshot`. */
struct snapshot_conflict bq_batch_describe_conflict(const struct bq_batch *batch,
						    int64_t later_snapshot);

int64_t bq_batch_get_row_count(const struct bq_batch *batch);
bool bq_batch_is_empty(const struct bq_batch *batch);
bool bq_batch_has_deletes(const struct bq_batch *batch);
bool bq_batch_has_scope(const struct bq_batch *batch, enum scope scope);
/* Such a batch can delete rows, but never writes one. */
bool bq_batch_has_only_keys(const struct bq_batch *batch);
/* If the batch goes on with a first load in which no key comes twice (db-extract --max-rows), the
 * rows that the earlier batches held; otherwise -1. */
int64_t bq_batch_get_preceding_row_count(const struct bq_batch *batch,
					 const struct bq_settings *settings);
/* The zone for casts, or NULL. */
const char *bq_batch_get_timezone(const struct bq *bq, const struct bq_batch *batch);
/* Fails, with a hint, unless the batch can be merged. */
MUST_CHECK int bq_batch_check_mergeable(const struct bq_batch *batch, struct error *err);

/* Appends the staging tables as one item of a FROM clause, called NEW_ROW, with the types of
 * `fields`. */
void bq_batch_add_from(struct buf *sql, const struct bq_batch *batch);
/* The projection that every mode shares. Appends a SELECT of the staged rows with exactly the
 * columns `fields`, cast to their types, then DELETED_COLUMN if the batch has it. It ends in a
 * WHERE clause on the staged NEW_ROW, which the caller may extend with AND. */
void bq_batch_add_select(struct buf *sql, const struct bq *bq, const struct bq_batch *batch,
			 const json_t *fields);
/* The staging tables as an array of TableReferences. */
json_t *bq_batch_get_table_references(const struct bq_batch *batch);
/* Drops the staging tables, as far as it can. */
void bq_batch_discard(struct bq *bq, const struct bq_batch *batch);
