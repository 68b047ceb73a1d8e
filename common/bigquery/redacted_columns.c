#include "bigquery/redacted_columns.h"

#include "bigquery/commit_log.h"
#include "protocol/redaction.h"

#include <stdio.h>

/* Not the commit log's prefix, since any run may write an older checkpoint over those labels. */
#define LABEL "diffsync-hidden-%zu"
#define HASHES_PER_LABEL 7
#define MAX_LABELS 40
#define MAX_HASHES ((size_t)HASHES_PER_LABEL * MAX_LABELS)

static json_t *read_column_hashes(const json_t *labels)
{
	json_t *hashes = json_array();
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE];

	for (size_t i = 0; i < MAX_LABELS; i++) {
		snprintf(name, sizeof(name), LABEL, i);
		const char *text = json_get_text(labels, name) ?: "";
		for (; strlen(text) >= COLUMN_HASH_LENGTH; text += COLUMN_HASH_LENGTH)
			json_array_append_new(hashes, json_stringn(text, COLUMN_HASH_LENGTH));
	}
	return hashes;
}

/* Labels that `had` hashes needed, and these do not, are cleared. */
static json_t *build_labels(const json_t *hashes, size_t had)
{
	json_t *labels = json_object();
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE];
	struct buf text = {0};

	for (size_t first = 0; first < MAX(json_array_size(hashes), had);
	     first += HASHES_PER_LABEL) {
		text.length = 0;
		for (size_t i = first; i < MIN(first + HASHES_PER_LABEL, json_array_size(hashes));
		     i++)
			buf_add_text(&text, json_string_value(json_array_get(hashes, i)));
		snprintf(name, sizeof(name), LABEL, first / HASHES_PER_LABEL);
		json_object_set_new(labels, name,
				    text.length ? json_string(buf_get_text(&text)) : json_null());
	}
	buf_release(&text);
	return labels;
}

int bq_redaction_plan_labels(const struct bq_table *table, const struct bq_batch *batch,
			     const struct bq_settings *settings, json_t **labels, struct error *err)
{
	struct redactions of_stream = bq_batch_get_redactions(batch);
	json_t *known = read_column_hashes(table->labels);
	json_t *after = redaction_merge(known, of_stream, settings->reveal);
	int rc = redaction_check_columns(after, of_stream,
					 batch->staging.lacks_schema ? NULL : batch->fields, err);

	if (rc == 0 && json_array_size(after) > MAX_HASHES) {
		error_set(err, ERR_FAILED,
			  "the table's labels can record %zu hidden columns, not %zu", MAX_HASHES,
			  json_array_size(after));
		rc = error_add_hint(err, "name the columns to send with --select instead");
	}
	*labels = rc < 0 || json_equal(known, after) ? NULL
						     : build_labels(after, json_array_size(known));
	json_decref(known);
	json_decref(after);
	return rc;
}
