/* The queries on the target. Each gives one column of text, in which records end with ';' and
 * commas separate their fields: a row of BigQuery's JSON for each record would double the bytes. */
#pragma once
#include "validate_input.h"

/* The rows and columns of the target that are compared, and the client that queries them. */
struct target_query {
	struct bq *bq;
	const struct bq_target *target;
	const struct comparison_plan *plan;
	const char *where;    /* --target-where, or NULL */
	const char *shard_id; /* of the stream, or NULL */
	int64_t snapshot;     /* of the stream */
	bool has_row_policy;  /* one applied to a query */
};

/* Records of: bucket, rows, sum of hashes. */
void query_add_buckets(struct buf *sql, const struct target_query *q);
/* For at least the buckets that differ, records of: hash, copy count, is_later (0 or 1),
 * is_soft_deleted, and the canonical key in base64. */
void query_add_rows(struct buf *sql, const struct target_query *q,
		    const struct bucket_table *table);
/* For the rows with those keys, records of: key, then a hash of each canonical value. */
void query_add_columns(struct buf *sql, const struct target_query *q, const struct list *keys);

/* One record: the number of rows in the whole table that the account can see. */
void query_add_row_count(struct buf *sql, const struct target_query *q);

/* May change `record`, which has lost its ';'. */
typedef int record_reader(void *context, char *record, struct error *err);
/* Runs the query and reads its result a page at a time. Releases `sql`. */
MUST_CHECK int query_run(struct target_query *q, struct buf *sql, record_reader *read,
			 void *context, struct error *err);
