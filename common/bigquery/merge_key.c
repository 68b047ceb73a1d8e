#include "bigquery/merge_key.h"

#include "base/digest.h"
#include "base/memory.h"
#include "bigquery/commit_log.h"
#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "protocol/column_name.h"

#define NO_KEY "none"
#define KEY_DIGEST_LENGTH 16

/* Tables store this. The order of the columns does not matter, but a mask changes every value. */
static const char *compute_key_digest(char digest[SHA256_HEX_BUFFER_SIZE],
				      const struct bq_batch *batch)
{
	const json_t *masked = bq_batch_get_redactions(batch).redacted, *name;
	struct list names = {0};
	struct buf text = {0};
	size_t i;

	json_array_foreach(batch->key, i, name) {
		char *folded = column_name_fold(json_string_value(name));

		list_append(&names, folded);
		free(folded);
	}
	list_sort(&names);
	for (i = 0; i < names.count; i++)
		buf_printf(&text, "%s%s,", names.items[i],
			   redaction_has_column(masked, names.items[i]) ? "*" : "");
	compute_sha256_hex(digest, buf_get_text(&text), text.length);
	digest[KEY_DIGEST_LENGTH] = '\0';
	list_release(&names);
	buf_release(&text);
	return digest;
}

static const char *get_recorded_key(const json_t *labels)
{
	const char *digest = json_get_text(labels, MERGE_KEY_LABEL);

	return digest && strcmp(digest, NO_KEY) != 0 ? digest : NULL;
}

static bool is_merged(const struct bq_batch *batch)
{
	return (batch->has_row_version || batch->staging.is_external) &&
	       json_array_size(batch->key);
}

/* bq-diff deletes the rows that its key leaves unmatched. */
static bool needs_check(const struct bq *bq, const struct bq_table *table,
			const struct bq_batch *batch)
{
	return is_merged(batch) && !bq_batch_has_deletes(batch) && table->row_count > 0 &&
	       !bq->settings.allow_key_change;
}

static int reject_key(const struct bq_batch *batch, struct error *err)
{
	struct buf key = {0};
	const json_t *name;
	size_t i;

	json_array_foreach(batch->key, i, name)
		buf_printf(&key, "%s%s", i ? ", " : "", json_string_value(name));
	error_set(
		err, ERR_FAILED,
		"the table's rows were not written with the key (%s), or its mask has changed, so "
		"a merge could insert each row a second time",
		buf_get_text(&key));
	buf_release(&key);
	err->reason = REASON_NEEDS_RESYNC;
	error_add_hint(err,
		       "reload the table once, by a full extract into 'bq-load --mode replace', or "
		       "drop it; then run this again");
	return error_add_hint(err,
			      "if every row has the source's present values in these columns, give "
			      "--allow-key-change once");
}

int bq_merge_key_check_columns(const struct bq *bq, const struct bq_table *table,
			       const struct bq_batch *batch, struct error *err)
{
	const json_t *name;
	size_t i;

	if (!needs_check(bq, table, batch))
		return 0;
	json_array_foreach(batch->key, i, name)
		if (!bq_fields_find(table->fields, json_string_value(name)))
			return reject_key(batch, err);
	return 0;
}

/* A column that joined the key later is NULL in the rows from before, though in none of the batch.
 */
static int check_null_keys(struct bq *bq, const struct bq_target *target,
			   const struct bq_batch *batch, struct error *err)
{
	struct buf sql = {0};
	json_t *reply = NULL, *name;
	size_t i;

	sql_add(&sql, "SELECT 1 FROM %N AS " OLD_ROW " WHERE ", target->name.text);
	bq_partitioning_add_match_all(&sql, target->table.resource, OLD_ROW);
	json_array_foreach(batch->key, i, name) {
		sql_add(&sql, "%s" OLD_ROW ".%N IS NULL AND NOT EXISTS (SELECT 1 FROM ",
			i ? " OR " : " AND (", json_string_value(name));
		bq_batch_add_from(&sql, batch);
		sql_add(&sql, " WHERE " NEW_ROW ".%N IS NULL)", json_string_value(name));
	}
	buf_add_text(&sql, ") LIMIT 1");
	int rc = bq_query_run(bq, buf_get_text(&sql), &reply, err);
	if (rc == 0 && bq_query_get_value(reply, 0, 0))
		rc = reject_key(batch, err);
	json_decref(reply);
	buf_release(&sql);
	return rc;
}

int bq_merge_key_check_rows(struct bq *bq, const struct bq_target *target,
			    const struct bq_commit_log *commit_log, const struct bq_batch *batch,
			    struct error *err)
{
	const char *recorded = get_recorded_key(commit_log->labels);
	char digest[SHA256_HEX_BUFFER_SIZE];

	if (!needs_check(bq, &target->table, batch))
		return 0;
	if (recorded)
		return strcmp(recorded, compute_key_digest(digest, batch)) == 0
			       ? 0
			       : reject_key(batch, err);
	/* A saved position is valid for one key only, and so shows that it is the same. */
	if (bq->dry_run || json_get_member(commit_log->labels, MERGE_KEY_LABEL) ||
	    sync_state_get_position(batch->receipt->state) ||
	    !bq_fields_find(target->table.fields, ROW_VERSION_COLUMN) || commit_log->sequence == 0)
		return 0;
	return check_null_keys(bq, target, batch, err);
}

void bq_merge_key_record(json_t *entries, const struct bq_commit_log *commit_log,
			 const struct bq_batch *batch, const char *partition)
{
	bool has_record = get_recorded_key(commit_log->labels) != NULL;
	char digest[SHA256_HEX_BUFFER_SIZE];

	if (batch->replaces && !*partition && has_record)
		json_object_set_new(entries, MERGE_KEY_LABEL, json_string(NO_KEY));
	else if (is_merged(batch) && !bq_batch_has_deletes(batch))
		json_object_set_new(entries, MERGE_KEY_LABEL,
				    json_string(compute_key_digest(digest, batch)));
}
