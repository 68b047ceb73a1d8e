#include "query.h"

#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "canonical_sql.h"
#include "cli/log.h"
#include "http/url.h"

#include <inttypes.h>

#define RECORDS_PER_ROW 256
#define ROWS_PER_PAGE 256
/* A longer list would approach BigQuery's 1 MB of SQL. */
#define MAX_LISTED_BUCKETS 80000

#define PACKED(fields) "SELECT ARRAY_TO_STRING(ARRAY_AGG(CONCAT(" fields ", ';')), '')"
#define TEXT(number) "CAST(" number " AS STRING)"
#define KEY_IN_BASE64 "TO_BASE64(CAST(key_forms AS BYTES))"

static void add_canonical_values(struct buf *sql, const struct target_query *q, size_t first,
				 size_t end)
{
	buf_add_text(sql, "CONCAT(''");
	for (size_t i = first; i < end; i++) {
		buf_add_text(sql, ",\n");
		canonical_add_value_sql(&q->plan->hasher.columns[i], sql);
	}
	buf_add_char(sql, ')');
}

static void add_is_later(struct buf *sql, const struct target_query *q)
{
	char snapshot[TIME_BUFFER_SIZE];

	if (q->plan->row_version)
		sql_add(sql, "IFNULL(" OLD_ROW "." ROW_VERSION_COLUMN " > TIMESTAMP %L, FALSE)",
			format_timestamp(snapshot, q->snapshot));
	else
		buf_add_text(sql, "FALSE");
}

static void add_covered_rows(struct buf *sql, const struct target_query *q)
{
	sql_add(sql, "\nFROM %N AS " OLD_ROW " WHERE ", q->target->name.text);
	bq_partitioning_add_match_all(sql, q->target->table.resource, OLD_ROW);
	if (q->shard_id) {
		buf_add_text(sql, " AND ");
		sql_add_shard_predicate(sql, q->shard_id);
	}
	/* The newline ends any comment in the user's SQL. */
	if (q->where)
		sql_add(sql, " AND (%s\n)", q->where);
	if (!q->plan->soft_delete)
		return;
	sql_add(sql, " AND (" OLD_ROW ".%N IS NULL OR ", bq_field_get_name(q->plan->soft_delete));
	add_is_later(sql, q);
	/* A soft-deleted row is deleted again while it has excluded values, which clears them. */
	for (size_t i = q->plan->hasher.column_count - q->plan->redacted_count;
	     i < q->plan->hasher.column_count; i++) {
		buf_add_text(sql, " OR ");
		canonical_add_has_value_sql(&q->plan->hasher.columns[i], sql);
	}
	buf_add_char(sql, ')');
}

/* A subquery with key_forms, is_later, is_soft_deleted, bucket and row_hash. */
static void add_hashed_rows(struct buf *sql, const struct target_query *q)
{
	buf_printf(
		sql,
		"(SELECT key_forms, is_later, is_soft_deleted, CAST(key_hex AS INT64) & %zu AS bucket, "
		"CAST(row_hex AS INT64) AS row_hash FROM (\nSELECT key_forms, is_later, is_soft_deleted, "
		"CONCAT('0x', SUBSTR(TO_HEX(SHA1(CONCAT('%s', key_forms))), 1, 6)) AS key_hex, "
		"CONCAT('0x', SUBSTR(TO_HEX(SHA1(CONCAT('%s', key_forms, other_forms))), 1, %d))"
		" AS row_hex FROM (\nSELECT ",
		q->plan->hasher.bucket_count - 1, q->plan->hasher.salt, q->plan->hasher.salt,
		HASH_HEX_DIGITS);
	add_canonical_values(sql, q, 0, q->plan->hasher.key_count);
	buf_add_text(sql, " AS key_forms, ");
	add_canonical_values(sql, q, q->plan->hasher.key_count, q->plan->hasher.column_count);
	buf_add_text(sql, " AS other_forms, ");
	add_is_later(sql, q);
	buf_add_text(sql, " AS is_later, ");
	if (q->plan->soft_delete)
		sql_add(sql, OLD_ROW ".%N IS NOT NULL", bq_field_get_name(q->plan->soft_delete));
	else
		buf_add_text(sql, "FALSE");
	buf_add_text(sql, " AS is_soft_deleted");
	add_covered_rows(sql, q);
	buf_add_text(sql, ")))");
}

void query_add_buckets(struct buf *sql, const struct target_query *q)
{
	buf_add_text(sql, PACKED(TEXT("bucket") ", ',', " TEXT("n") ", ',', " TEXT("total")));
	buf_add_text(sql, " FROM (\nSELECT bucket, COUNT(*) AS n, "
			  "SUM(CAST(row_hash AS NUMERIC)) AS total FROM ");
	add_hashed_rows(sql, q);
	buf_printf(sql, "\nGROUP BY bucket) GROUP BY DIV(bucket, %d)", RECORDS_PER_ROW);
}

/* One string, since a long array of literals makes a query "too complex". */
static void add_bucket_filter(struct buf *sql, const struct bucket_table *table)
{
	size_t start = sql->length, listed = 0;

	buf_add_text(sql, "\nWHERE " TEXT("bucket") " IN (SELECT b FROM UNNEST(SPLIT('");
	for (size_t i = 0; i < table->count; i++)
		if (table->differs[i])
			buf_printf(sql, "%s%zu", listed++ ? "," : "", i);
	buf_add_text(sql, "')) AS b)");
	if (listed > MAX_LISTED_BUCKETS || listed == table->count)
		sql->length = start;
}

void query_add_rows(struct buf *sql, const struct target_query *q, const struct bucket_table *table)
{
	buf_add_text(sql, PACKED(TEXT("row_hash") ", ',', " TEXT(
				  "n") ", IF(is_later, ',1,', ',0,'), "
				       "IF(is_soft_deleted, '1,', '0,'), " KEY_IN_BASE64));
	buf_add_text(
		sql,
		" FROM (\nSELECT key_forms, row_hash, is_later, is_soft_deleted, COUNT(*) AS n FROM ");
	add_hashed_rows(sql, q);
	size_t unfiltered = sql->length;
	add_bucket_filter(sql, table);
	uint64_t rows = sql->length == unfiltered ? table->target_rows : table->target_candidates;
	buf_printf(
		sql,
		"\nGROUP BY key_forms, row_hash, is_later, is_soft_deleted) GROUP BY MOD(row_hash, %" PRIu64
		")",
		rows / RECORDS_PER_ROW + 1);
}

void query_add_row_count(struct buf *sql, const struct target_query *q)
{
	sql_add(sql, "SELECT CONCAT(" TEXT("COUNT(*)") ", ';') FROM %N AS " OLD_ROW " WHERE ",
		q->target->name.text);
	bq_partitioning_add_match_all(sql, q->target->table.resource, OLD_ROW);
}

void query_add_columns(struct buf *sql, const struct target_query *q, const struct list *keys)
{
	buf_add_text(sql, "SELECT CONCAT(" KEY_IN_BASE64 ", hashes, ';') FROM (\nSELECT ");
	add_canonical_values(sql, q, 0, q->plan->hasher.key_count);
	buf_add_text(sql, " AS key_forms, CONCAT(''");
	for (size_t i = q->plan->hasher.key_count; i < q->plan->hasher.column_count; i++) {
		buf_add_text(sql, ",\n',', SUBSTR(TO_HEX(SHA1(");
		canonical_add_value_sql(&q->plan->hasher.columns[i], sql);
		buf_add_text(sql, ")), 1, 16)");
	}
	buf_add_text(sql, ") AS hashes");
	add_covered_rows(sql, q);
	buf_add_text(sql, ")\nWHERE " KEY_IN_BASE64 " IN (");
	for (size_t i = 0; i < keys->count; i++)
		sql_add(sql, "%s%L", i ? ", " : "", keys->items[i]);
	buf_add_char(sql, ')');
}

static int fetch_page(struct bq *bq, const struct bq_job *job, json_t **page, struct error *err)
{
	struct bq_request request = {.url = bq_build_results_url(bq, job->id)};
	const char *token = json_get_text(*page, "pageToken");

	buf_printf(&request.url, "&maxResults=%d", ROWS_PER_PAGE);
	if (token)
		url_add_query(&request.url, "pageToken", token);
	json_decref(*page);
	*page = NULL;
	return bq_send_request(bq, &request, page, err);
}

static int read_page(const json_t *page, record_reader *read, void *context, struct error *err)
{
	struct buf row = {0};
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < json_array_size(json_get_member(page, "rows")); i++) {
		const char *text = bq_query_get_value(page, i, 0);
		char *end;

		row.length = 0;
		buf_add_text(&row, text ? text : "");
		for (char *at = buf_get_text(&row); rc == 0 && (end = strchr(at, ';'));
		     at = end + 1) {
			*end = '\0';
			rc = read(context, at, err);
		}
	}
	buf_release(&row);
	return rc;
}

int query_run(struct target_query *q, struct buf *sql, record_reader *read, void *context,
	      struct error *err)
{
	json_t *config = bq_query_config_new(q->bq, buf_get_text(sql)), *page = NULL;
	struct bq_job job = {0};
	int rc = bq_job_run(q->bq, config, NULL, &job, err);
	int64_t rows = 0;

	if (job.applied_data_masking) {
		error_set(err, ERR_FAILED,
			  "BigQuery masks some of the table's columns for this account");
		rc = error_add_hint(err, "let %s read them raw, or leave them out with --ignore",
				    gcp_get_identity(q->bq->gcp));
	}
	q->has_row_policy |= job.applied_row_policies;
	while (rc == 0 && (!page || json_get_member(page, "pageToken"))) {
		if ((rc = fetch_page(q->bq, &job, &page, err)) == 0)
			rc = read_page(page, read, context, err);
		rows += (int64_t)json_array_size(json_get_member(page, "rows"));
	}
	/* Rows that were lost here would count as missing from the table. */
	if (rc == 0 && rows != json_get_int(page, "totalRows", -1))
		rc = error_set(err, ERR_RETRY, "BigQuery gave only part of a result");
	if (rc == 0)
		log_verbose("scanned the table for %" PRId64 " bytes", job.bytes_billed);
	json_decref(page);
	bq_job_release(&job);
	json_decref(config);
	buf_release(sql);
	return rc;
}
