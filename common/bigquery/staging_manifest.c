#include "bigquery/staging_manifest.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "bigquery/cast.h"
#include "bigquery/job.h"
#include "bigquery/sql.h"
#include "bigquery/table.h"
#include "protocol/receipt.h"

#include <inttypes.h>

#define DESCRIPTION_BYTES 16384

bool bq_table_has_manifest(const struct bq_table *table)
{
	const char *description = table->description;

	return description && is_marker(description, strlen(description));
}

int bq_manifest_check_table_name(struct bq *bq, const struct bq_table_name *name, struct error *err)
{
	struct bq_table table;

	if (bq_table_get(bq, name, &table, err) < 0)
		return -1;
	bool is_taken = table.resource && !bq_table_has_manifest(&table);
	bq_table_release(&table);
	if (!is_taken)
		return 0;
	error_set(err, ERR_FAILED, "table '%s' exists, and bq-load did not make it as staging",
		  name->text);
	return error_add_hint(err, "give --staging-table another name, or drop that table");
}

/* The table's schema cannot store FIELD_INFERENCE, so the receipt has a letter for each field.
 */
static const char inference_codes[INFERENCE_COUNT + 1] = "-ntsma";

/* To free; NULL if no field's type was inferred. */
static char *encode_inferences(const json_t *fields)
{
	struct buf codes = {0};
	size_t i, length = 0;
	json_t *field;

	json_array_foreach(fields, i, field) {
		enum inference inference = bq_field_get_inference(field);

		buf_add_char(&codes, inference_codes[inference]);
		length = inference ? codes.length : length;
	}
	char *text = length ? xstrndup(codes.data, length) : NULL;
	buf_release(&codes);
	return text;
}

static void decode_inferences(json_t *fields, const char *codes)
{
	for (size_t i = 0; codes && codes[i]; i++) {
		const char *code = strchr(inference_codes + 1, codes[i]);

		if (code)
			json_object_set_new(json_array_get(fields, i), FIELD_INFERENCE,
					    json_string(inference_get_name(
						    (enum inference)(code - inference_codes))));
	}
}

/* Shares no member with the receipt. */
static json_t *copy_as_json(const struct receipt *receipt)
{
	json_t *shallow = receipt_to_json(receipt), *copy = json_deep_copy(shallow);

	json_decref(shallow);
	return copy;
}

/* A description is short, so the table's own schema stands for the fields. */
static int add_manifest(struct buf *manifest, struct receipt *receipt,
			const struct bq_staging_info *staging, struct error *err)
{
	struct bq_staging_info abridged = *staging;

	abridged.fields = NULL;
	abridged.inference_codes = encode_inferences(staging->fields);
	bq_staging_info_write(&abridged, receipt);
	json_t *document = receipt_to_json(receipt);
	buf_add_json(manifest, document);
	json_decref(document);
	free(abridged.inference_codes);
	if (manifest->length <= DESCRIPTION_BYTES)
		return 0;
	error_set(err, ERR_FAILED, "the receipt is longer than a table's description can be");
	return error_add_hint(err, "give --schema and --description to bq-merge instead");
}

static void add_statement(struct buf *sql, const struct bq_batch *batch,
			  const struct bq_table_name *name, const char *manifest, int64_t expiry,
			  const char *kms_key)
{
	char time[TIME_BUFFER_SIZE];
	json_t *field;
	size_t i;

	sql_add(sql, "CREATE OR REPLACE TABLE %N (", name->text);
	json_array_foreach(batch->fields, i, field) {
		const char *description = json_get_text(field, "description");

		sql_add(sql, "%N ", bq_field_get_name(field));
		bq_field_add_type(sql, field, true);
		sql_add(sql, description ? " OPTIONS (description = %L), " : ", ", description);
	}
	sql_add(sql, LOAD_ID_COLUMN " STRING)\nOPTIONS (description = %L, ", manifest);
	if (kms_key)
		sql_add(sql, "kms_key_name = %L, ", kms_key);
	sql_add(sql,
		"expiration_timestamp = TIMESTAMP %L)\nAS SELECT *, %L AS " LOAD_ID_COLUMN " FROM ",
		format_timestamp(time, expiry), batch->staging.load_id);
	bq_batch_add_from(sql, batch);
}

struct receipt *bq_manifest_publish(struct bq *bq, const struct bq_batch *batch,
				    const struct bq_table_name *name, int64_t lifetime,
				    struct error *err)
{
	json_t *document = copy_as_json(batch->receipt);
	struct receipt *receipt = receipt_from_json(document);
	struct buf manifest = {0}, sql = {0};
	struct bq_staging_info staging = batch->staging; /* borrows all but `tables` */

	json_decref(document);
	staging.stored_types = NULL;
	staging.tables = json_pack("[s]", name->text);
	staging.is_named = true;
	int rc = add_manifest(&manifest, receipt, &staging, err);
	bq_staging_info_write(&staging, receipt);
	json_decref(staging.tables);
	if (rc == 0) {
		add_statement(&sql, batch, name, buf_get_text(&manifest), time_get_now() + lifetime,
			      bq->kms_key);
		json_t *config = bq_query_config_new(bq, buf_get_text(&sql));
		rc = bq_job_run(bq, config, NULL, NULL, err);
		json_decref(config);
	}
	buf_release(&manifest);
	buf_release(&sql);
	if (rc == 0)
		return receipt;
	receipt_free(receipt);
	error_wrap(err, "cannot publish staging table '%s'", name->text);
	return NULL;
}

struct receipt *bq_manifest_read(const struct bq_table *table, const struct bq_table_name *name,
				 struct error *err)
{
	const char *manifest = table->description;
	json_t *document = document_parse(manifest, strlen(manifest), STREAM_RECEIPT, err);
	struct receipt *receipt = document ? receipt_from_json(document) : NULL;
	int64_t rows = table->row_count;

	json_decref(document);
	if (receipt && rows == receipt->row_count) {
		struct bq_staging_info stored = bq_staging_info_parse(receipt), staging = stored;

		staging.tables = json_pack("[s]", name->text);
		staging.fields = table->fields;
		staging.inference_codes = NULL;
		decode_inferences(staging.fields, stored.inference_codes);
		bq_staging_info_write(&staging, receipt);
		json_decref(staging.tables);
		bq_staging_info_release(&stored);
		return receipt;
	}
	if (receipt)
		error_set(err, ERR_FAILED,
			  "the table has %" PRId64 " rows, but its manifest records %" PRId64, rows,
			  receipt->row_count);
	receipt_free(receipt);
	error_wrap(err, "cannot use staging table '%s'", name->text);
	error_add_hint(err, "run bq-load again");
	return NULL;
}
