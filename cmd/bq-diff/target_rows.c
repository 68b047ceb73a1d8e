#include "target_rows.h"

#include "base/encode.h"
#include "base/memory.h"
#include "bigquery/job.h"
#include "bigquery/table.h"
#include "cli/log.h"
#include "diff/match.h"

#include <ctype.h>
#include <inttypes.h>

static int reject_record(struct error *err)
{
	return error_set(err, ERR_RETRY, "BigQuery's result is not what the query asks for");
}

/* Reads a field of digits, modulo 2^64, and moves past its comma. */
static bool parse_number(char **at, uint64_t *number)
{
	const char *start = *at;

	for (*number = 0; isdigit((unsigned char)**at); ++*at)
		*number = *number * 10 + (uint64_t)(**at - '0');
	return *at > start && (!**at || *(*at)++ == ',');
}

static int read_bucket(void *context, char *record, struct error *err)
{
	struct bucket_table *table = context;
	struct bucket_checksum checksum;
	uint64_t i;

	if (!parse_number(&record, &i) || !parse_number(&record, &checksum.rows) ||
	    !parse_number(&record, &checksum.sum) || i >= table->count)
		return reject_record(err);
	bucket_table_compare(table, i, checksum);
	return 0;
}

static int read_row_count(void *context, char *record, struct error *err)
{
	return parse_number(&record, context) ? 0 : reject_record(err);
}

/* A row that a policy hides would seem missing, or else would escape deletion. The table's own
 * count is read before and after the query, so that a concurrent write is not mistaken for a
 * policy.
 */
static int check_rows_visible(struct target_query *q, struct error *err)
{
	struct buf sql = {0};
	uint64_t visible = 0;
	struct bq_table table;

	query_add_row_count(&sql, q);
	if (query_run(q, &sql, read_row_count, &visible, err) < 0 ||
	    bq_table_get(q->bq, &q->target->name, &table, err) < 0)
		return -1;
	uint64_t stored = (uint64_t)MIN(table.row_count, q->target->table.row_count);
	bq_table_release(&table);
	if (visible >= stored)
		return 0;
	error_set(err, ERR_FAILED,
		  "a row access policy hides %" PRIu64 " of the table's %" PRIu64 " rows",
		  stored - visible, stored);
	return error_add_hint(err, "grant %s a row access policy with FILTER USING (TRUE)",
			      gcp_get_identity(q->bq->gcp));
}

int target_compare_buckets(struct target_query *q, struct bucket_table *table, struct error *err)
{
	struct buf sql = {0};

	bucket_table_begin_comparison(table);
	if (q->target->table.resource) {
		query_add_buckets(&sql, q);
		if (query_run(q, &sql, read_bucket, table, err) < 0 ||
		    (q->has_row_policy && check_rows_visible(q, err) < 0))
			return -1;
	}
	bucket_table_finish_comparison(table);
	return 0;
}

struct result_parser {
	const struct bucket_table *table;
	struct key_spool *keys;
	struct spill_partitions *candidates;
	struct buf key; /* the salt, then the canonical values */
};

static int read_row(void *context, char *record, struct error *err)
{
	struct result_parser *in = context;
	struct diff_entry entry = {.in_target = true};
	uint64_t copies, is_later, is_soft_deleted;

	in->key.length = SALT_LENGTH;
	if (!parse_number(&record, &entry.hash) || !parse_number(&record, &copies) ||
	    !parse_number(&record, &is_later) || !parse_number(&record, &is_soft_deleted))
		return reject_record(err);
	size_t length = strlen(record);
	char *end = put_from_base64(buf_reserve(&in->key, length), record, length);
	if (!end || length == 0)
		return reject_record(err);
	buf_advance_to(&in->key, end);
	entry.key = canonical_hash_text(in->key.data, in->key.length);
	entry.copies = copies < UINT32_MAX ? (uint32_t)copies : UINT32_MAX;
	entry.is_later = is_later;
	entry.is_soft_deleted = is_soft_deleted;
	if (!in->table->differs[bucket_table_get_index(in->table, entry.key)])
		return 0;
	struct field key = {in->key.data + SALT_LENGTH, in->key.length - SALT_LENGTH};
	if (key_spool_add(in->keys, key, &entry, err) < 0)
		return -1;
	return candidates_add(in->candidates, &entry, err);
}

int target_add_candidates(struct target_query *q, const struct bucket_table *table,
			  struct key_spool *keys, struct spill_partitions *candidates,
			  struct error *err)
{
	struct result_parser in = {.table = table, .keys = keys, .candidates = candidates};
	struct buf sql = {0};

	buf_add_text(&in.key, q->plan->hasher.salt);
	query_add_rows(&sql, q, table);
	int rc = query_run(q, &sql, read_row, &in, err) < 0 ? -1 : key_spool_flush(keys, err);
	buf_release(&in.key);
	return rc;
}

struct changed_row_samples {
	const struct target_query *q;
	struct list keys, *names;
	uint64_t *hashes; /* of each sample's canonical values */
};

static void add_sample(struct changed_row_samples *s, const char *line)
{
	const struct target_query *q = s->q;
	struct field *fields = xcalloc(q->plan->hasher.schema->count, sizeof(*fields));
	uint64_t *hashes = s->hashes + s->keys.count * q->plan->hasher.column_count;
	struct converter converter = {0};
	struct buf encoded = {0}, key = {0};

	row_split(line, strlen(line), fields, q->plan->hasher.schema->count);
	for (size_t i = 0; i < q->plan->hasher.column_count; i++) {
		size_t start = encoded.length;

		if (canonical_encode_field(&q->plan->hasher.columns[i], &converter, &encoded,
					   fields[q->plan->hasher.columns[i].index]))
			hashes[i] =
				canonical_hash_text(encoded.data + start, encoded.length - start);
		if (i + 1 == q->plan->hasher.key_count)
			buf_advance_to(&key,
				       put_base64(buf_reserve(&key, BASE64_LENGTH(encoded.length)),
						  encoded.data, encoded.length));
	}
	list_append(&s->keys, buf_get_text(&key));
	converter_release(&converter);
	buf_release(&encoded);
	buf_release(&key);
	free(fields);
}

static int read_columns(void *context, char *record, struct error *err)
{
	struct changed_row_samples *s = context;
	const struct target_query *q = s->q;
	const char *key = strsep(&record, ",");
	size_t sample = 0;

	while (sample < s->keys.count && strcmp(s->keys.items[sample], key) != 0)
		sample++;
	for (size_t i = q->plan->hasher.key_count; i < q->plan->hasher.column_count; i++) {
		const char *hex = strsep(&record, ",");

		if (!hex || sample == s->keys.count)
			return reject_record(err);
		if (strtoull(hex, NULL, 16) != s->hashes[sample * q->plan->hasher.column_count + i])
			list_append(&s->names[sample], q->plan->hasher.columns[i].name);
	}
	return 0;
}

int target_find_changed_columns(struct target_query *q, const struct list *lines,
				struct list *names, struct error *err)
{
	struct changed_row_samples s = {
		q, .names = names,
		.hashes = xcalloc(lines->count * q->plan->hasher.column_count, sizeof(*s.hashes))};
	struct buf sql = {0};

	for (size_t i = 0; i < lines->count; i++)
		add_sample(&s, lines->items[i]);
	query_add_columns(&sql, q, &s.keys);
	int rc = query_run(q, &sql, read_columns, &s, err);
	list_release(&s.keys);
	free(s.hashes);
	return rc;
}

int target_show_plan(struct target_query *q, struct error *err)
{
	struct buf sql = {0};

	if (!q->target->table.resource) {
		log_note("there is no table '%s', so every row would be new", q->target->name.text);
		return 0;
	}
	query_add_buckets(&sql, q);
	json_t *config = bq_query_config_new(q->bq, buf_get_text(&sql));
	int64_t bytes = bq_query_estimate_bytes(q->bq, config, err);
	if (bytes >= 0)
		log_note("would scan up to %" PRId64 " bytes, and again if anything differs:\n%s",
			 bytes, buf_get_text(&sql));
	q->bq->bytes_billed = bytes > MIN_BILLED ? bytes : MIN_BILLED;
	json_decref(config);
	buf_release(&sql);
	return bytes < 0 ? -1 : 0;
}
