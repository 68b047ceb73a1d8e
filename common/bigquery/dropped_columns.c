#include "bigquery/dropped_columns.h"

#include "base/digest.h"
#include "base/text.h"
#include "bigquery/commit_log.h"
#include "protocol/header.h"

/* Of more sources than this, the first ones suffice to notice a column that all of them drop. */
#define LABEL_COUNT 4

/* A query has no name, so only its state tells it from another. */
static bool add_source_digest(struct buf *label, const struct bq_batch *batch)
{
	const char *source = batch->staging.source_id;
	char digest[SHA256_HEX_BUFFER_SIZE];

	if (!source)
		source = batch->receipt->source ?: "";
	if (strcmp(source, QUERY_SOURCE) == 0)
		source = batch->receipt->state ? batch->receipt->state->url : NULL;
	if (!source || bq_batch_has_only_keys(batch) || batch->staging.is_external ||
	    batch->staging.lacks_schema || batch->staging.is_empty)
		return false;
	buf_printf(label, "%.8s_", compute_sha256_hex(digest, source, strlen(source)));
	return true;
}

static void add_schema_digest(struct buf *label, const json_t *fields, size_t column_count)
{
	char digest[SHA256_HEX_BUFFER_SIZE];
	struct buf names = {0};

	for (size_t i = 0; i < column_count; i++)
		buf_printf(&names, "%s,", bq_field_get_name(json_array_get(fields, i)));
	buf_printf(label, "%zu_%.8s_", column_count,
		   compute_sha256_hex(digest, buf_get_text(&names), names.length));
	buf_release(&names);
}

static bool is_in_batch(const struct bq_batch *batch, const json_t *field)
{
	return bq_field_is_reserved(field) || bq_batch_find_field(batch, bq_field_get_name(field));
}

/* Names the label of the source whose digest is `prefix`; else a free one; else the last. Returns
 * its value if it is that source's. */
static const char *find_label(char name[COMMIT_LOG_LABEL_BUFFER_SIZE], const json_t *commit_log,
			      const char *prefix)
{
	for (int i = 0; i < LABEL_COUNT; i++) {
		snprintf(name, COMMIT_LOG_LABEL_BUFFER_SIZE, SOURCE_COLUMNS_LABEL, i);
		const char *record = json_get_text(commit_log, name);

		if (!record || text_starts_with(record, prefix))
			return record;
	}
	return NULL;
}

bool bq_record_source_columns(json_t *entries, const json_t *commit_log, const json_t *table,
			      const struct bq_batch *batch)
{
	const json_t *fields = json_get_member(table, "schema.fields");
	size_t column_count = json_array_size(fields), index = 0;
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE];
	struct buf label = {0};

	if (!add_source_digest(&label, batch))
		return false;
	const char *record = find_label(name, commit_log, buf_get_text(&label));
	add_schema_digest(&label, fields, column_count);
	/* The columns past the end of a full label count as the user's. */
	for (size_t run = 0;
	     index < column_count && label.length < COMMIT_LOG_LABEL_BUFFER_SIZE - sizeof("-10000");
	     run++) {
		size_t start = index;

		while (index < column_count &&
		       is_in_batch(batch, json_array_get(fields, index)) == (run % 2 == 0))
			index++;
		buf_printf(&label, "%s%zu", run ? "-" : "", index - start);
	}
	json_object_set_new(entries, name, json_string(buf_get_text(&label)));
	bool is_new = record ? strcmp(record, buf_get_text(&label)) != 0
			     : !json_get_member(commit_log, name);
	buf_release(&label);
	return is_new;
}

/* The RUNS of the table's record, if that is of the batch's source and of the present columns. */
static const char *find_recorded_runs(const json_t *fields, const json_t *commit_log,
				      const struct bq_batch *batch)
{
	const char *record, *runs = NULL;
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE];
	struct buf expected = {0};

	if (add_source_digest(&expected, batch) &&
	    (record = find_label(name, commit_log, buf_get_text(&expected)))) {
		size_t column_count = strtoul(record + expected.length, NULL, 10);

		add_schema_digest(&expected, fields, MIN(column_count, json_array_size(fields)));
		if (text_starts_with(record, buf_get_text(&expected)))
			runs = record + expected.length;
	}
	buf_release(&expected);
	return runs;
}

static bool is_omitted(const struct bq_batch *batch, const json_t *field)
{
	return redaction_has_column(bq_batch_get_redactions(batch).omitted,
				    bq_field_get_name(field));
}

static bool mark_if_dropped(json_t *field, const struct bq_batch *batch)
{
	if (is_in_batch(batch, field) || is_omitted(batch, field) ||
	    bq_field_has_mark(field, DROPPED_COLUMN_MARK))
		return false;
	bq_field_add_mark(field, DROPPED_COLUMN_MARK);
	return true;
}

bool bq_mark_dropped_columns(json_t *fields, const json_t *commit_log, const struct bq_batch *batch)
{
	const char *runs = find_recorded_runs(fields, commit_log, batch);
	bool has_changed = false;
	size_t index = 0;

	for (size_t run = 0; runs; run++) {
		char *rest;
		size_t length = strtoul(runs, &rest, 10);

		for (; length && index < json_array_size(fields); length--, index++)
			if (run % 2 == 0)
				has_changed |=
					mark_if_dropped(json_array_get(fields, index), batch);
		runs = *rest == '-' ? rest + 1 : NULL;
	}
	return has_changed;
}

bool bq_is_column_excluded(const struct bq_batch *batch, const json_t *field)
{
	return !is_in_batch(batch, field) && !bq_field_has_mark(field, SOFT_DELETE_MARK) &&
	       redaction_has_column(bq_batch_get_redactions(batch).redacted,
				    bq_field_get_name(field));
}

bool bq_is_column_cleared(const struct bq_batch *batch, const json_t *field)
{
	if (bq_is_column_excluded(batch, field))
		return true;
	return bq_field_has_mark(field, DROPPED_COLUMN_MARK) && !is_in_batch(batch, field) &&
	       !is_omitted(batch, field);
}
