/* What bq-load and bq-merge read: names, types, partitioning, and a staging receipt. */
#include "base/memory.h"
#include "base/utf8.h"
#include "bigquery/cast.h"
#include "bigquery/partitioning.h"
#include "bigquery/schema_plan.h"
#include "bigquery/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_as_option(const char *text)
{
	json_t *table = json_object();
	struct bq_table_name name, again;
	struct buf sql = {0};
	struct error err;

	if (bq_name_parse(&name, text, &err) == 0 &&
	    (bq_name_parse(&again, name.text, &err) < 0 || strcmp(name.text, again.text) != 0))
		abort();
	json_decref(bq_field_parse("c", text));
	if (bq_partitioning_parse(table, text, &err) == 0 &&
	    bq_partitioning_add_predicate(&sql, table, "r", text + strspn(text, "c:"), &err) < 0 &&
	    err.kind != ERR_USAGE)
		abort();
	buf_release(&sql);
	json_decref(table);
}

/* The receipt's member "existing", if it is sound, stands for the target. */
static void read_as_receipt(json_t *receipt)
{
	struct bq bq = {0};
	const json_t *existing = json_get_member(receipt, "existing");
	struct bq_schema_plan plan = {0};
	struct bq_batch batch;
	struct buf sql = {0};
	struct error err;

	if (bq_fields_check(json_get_member(existing, "schema.fields"), &err) < 0)
		existing = NULL;
	int rc = bq_settings_inherit(&bq.settings, json_get_member(receipt, "staging.settings"),
				     &err);
	if (bq_batch_open(&batch, receipt_from_json(receipt), &bq.settings, &err) == 0 && rc == 0 &&
	    bq_schema_plan_build(&plan, existing, &batch, &bq.settings,
				 CAST_LOSSY | (bq_batch_get_timezone(&bq, &batch) ? CAST_ZONE : 0),
				 &err) == 0)
		bq_batch_add_select(&sql, &bq, &batch, plan.fields);
	buf_release(&sql);
	bq_schema_plan_release(&plan);
	bq_batch_release(&batch);
	bq_settings_release(&bq.settings);
	json_decref(receipt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = xstrndup(size ? (const char *)data : "", size);

	/* The option parser has rejected any other text. */
	if (utf8_get_valid_length(text, strlen(text)) == strlen(text))
		read_as_option(text);
	read_as_receipt(json_loads(text, 0, NULL));
	free(text);
	return 0;
}
