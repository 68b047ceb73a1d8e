#include "staging_table.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "bigquery/staging_manifest.h"
#include "bigquery/table.h"
#include "protocol/receipt.h"

static struct receipt *describe_external_table(const struct bq_table *table,
					       struct bq_table_name *name)
{
	struct header header = {.source = name->text};
	/* The count leaves out the rows of a view, an external table or a streaming buffer. */
	bool uncounted = !table->is_base_table || table->has_streaming_buffer;

	header_start_run(&header);
	header.snapshot = uncounted ? header.started : table->modified_ms * MILLISECOND;
	struct receipt *receipt = receipt_new(&header);
	receipt->row_count = table->row_count;
	struct bq_staging_info staging = {
		.load_id = header.run,
		.tables = json_pack("[s]", name->text),
		.fields = table->fields,
		.is_external = true,
		.is_uncounted = uncounted,
	};
	bq_staging_info_write(&staging, receipt);
	json_decref(staging.tables);
	return receipt;
}

static struct receipt *describe_staging_table(const struct bq_table *table,
					      struct bq_table_name *name, struct error *err)
{
	if (!table->resource) {
		error_set(err, ERR_FAILED, "there is no staging table '%s'", name->text);
		error_add_hint(err, "the table may have expired: run the task that loads it again");
	} else if (name->partition[0]) {
		error_set(err, ERR_USAGE, "--from takes a whole table, not a partition");
	} else if (bq_table_has_manifest(table)) {
		return bq_manifest_read(table, name, err);
	} else if (json_get_member(table->labels, STAGING_LABEL)) {
		error_set(err, ERR_USAGE, "'%s' may hold only part of a load", name->text);
		error_add_hint(
			err, "pipe bq-load's receipt into bq-merge, or load with --staging-table");
	} else {
		return describe_external_table(table, name);
	}
	return NULL;
}

struct receipt *staging_table_read_receipt(struct bq *bq, const char *from, char **location,
					   struct error *err)
{
	struct bq_table_name name;
	struct bq_table table;

	if (bq_resolve_name(bq, &name, from, err) < 0 || bq_table_get(bq, &name, &table, err) < 0)
		return NULL;
	struct receipt *receipt = describe_staging_table(&table, &name, err);
	if (location)
		*location = xstrdup_or_null(table.location);
	bq_table_release(&table);
	return receipt;
}

int staging_table_check_manifest(struct bq *bq, const struct bq_batch *batch, struct error *err)
{
	struct receipt *now = staging_table_read_receipt(
		bq, json_string_value(json_array_get(batch->tables, 0)), NULL, err);

	if (!now)
		return -1;
	struct bq_staging_info staging = bq_staging_info_parse(now);
	bool same = staging.load_id && strcmp(staging.load_id, batch->staging.load_id) == 0;
	bq_staging_info_release(&staging);
	receipt_free(now);
	if (same)
		return 0;
	error_set(err, ERR_CONFLICT, STAGING_CHANGED_MESSAGE);
	return error_add_hint(err, "another run is using the same --staging-table; merge again");
}
