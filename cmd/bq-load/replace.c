#include "replace.h"

#include "base/number.h"
#include "bigquery/access_policies.h"
#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "cli/log.h"

enum row_selection { REPLACED_ROWS, RETAINED_ROWS };

static bool replaces_one_shard(const struct load *load)
{
	return load->header->shard_id &&
	       bq_fields_find(load->target.table.fields, SOURCE_ID_COLUMN);
}

/* For a replace of one partition or one shard. Returns the count, or -1. */
static int64_t count_rows(struct load *load, enum row_selection selection, struct error *err)
{
	const struct bq_target *target = &load->target;
	struct buf sql = {0};
	json_t *reply = NULL;
	int64_t row_count = 0;
	int rc = 0;

	sql_add(&sql, "SELECT COUNT(*) FROM %N AS " OLD_ROW " WHERE ", target->name.text);
	if (target->name.partition[0]) {
		rc = bq_partitioning_add_predicate(&sql, target->table.resource, OLD_ROW,
						   target->name.partition, err);
	} else {
		bq_partitioning_add_match_all(&sql, target->table.resource, OLD_ROW);
		buf_add_text(&sql, selection == RETAINED_ROWS ? " AND NOT " : " AND ");
		sql_add_shard_predicate(&sql, load->header->shard_id);
	}
	if (rc == 0)
		rc = bq_query_run(&load->bq, buf_get_text(&sql), &reply, err);
	const char *text = bq_query_get_value(reply, 0, 0);
	if (rc == 0 && (!text || !parse_int64(text, strlen(text), &row_count)))
		rc = error_set(err, ERR_RETRY, "BigQuery gave no row count");
	json_decref(reply);
	buf_release(&sql);
	return rc < 0 ? -1 : row_count;
}

int replace_check_row_loss(struct load *load, struct error *err)
{
	const struct delete_guard *guard = &load->options->delete_guard;
	uint64_t new_row_count = (uint64_t)bq_batch_get_row_count(&load->batch);
	int64_t old_row_count = load->target.table.row_count;
	bool is_partial = load->target.name.partition[0] || replaces_one_shard(load);

	/* The stream of a dry run has no rows. */
	if (load->header->dry_run)
		return 0;
	int rc = delete_guard_check_replace(guard, (uint64_t)old_row_count, new_row_count, err);
	/* A part cannot lose more than the whole table would, so it is counted only now. */
	if (rc == 0 || !is_partial)
		return rc;
	error_clear(err);
	if (load->bq.dry_run)
		return 0;
	if ((old_row_count = count_rows(load, REPLACED_ROWS, err)) < 0)
		return -1;
	return delete_guard_check_replace(guard, (uint64_t)old_row_count, new_row_count, err);
}

/* Sets `*content` to a description of what WRITE_TRUNCATE would destroy, or to NULL. */
static int find_protected_content(struct load *load, const char **content, struct error *err)
{
	const struct bq_target *target = &load->target;
	int64_t count = bq_fields_have_access_policies(target->plan.fields)
				? 1
				: bq_table_infer_access_policies(&load->bq, &target->name,
								 &target->table, err);

	*content = count > 0 ? "row or column policies" : NULL;
	if (count == 0 && replaces_one_shard(load) && !load->bq.dry_run) {
		count = count_rows(load, RETAINED_ROWS, err);
		*content = count > 0 ? "rows of other shards" : NULL;
	}
	return count < 0 ? -1 : 0;
}

static int check_partitioning(const struct load *load, struct error *err)
{
	const json_t *table = load->target.plan.table;

	if (bq_partitioning_check_column(table, err) == 0)
		return 0;
	error_set(err, ERR_FAILED,
		  "the table is partitioned by '%s', which the rows lack or have in a type that "
		  "does not suit, and BigQuery cannot repartition a table",
		  bq_partitioning_get_column(table));
	return error_add_hint(err, "drop the table and run again, or load a table of another name");
}

int replace_plan_fallback(struct load *load, struct error *err)
{
	const char *content;

	if (find_protected_content(load, &content, err) < 0)
		return -1;
	if (!content)
		return check_partitioning(load, err);
	load->batch.may_rewrite_schema = false;
	if (bq_target_plan(&load->bq, &load->target, &load->batch, 0, err) == 0) {
		if (load->batch.rebuilds)
			log_note("'%s' keeps its existing columns and types, since it has %s",
				 load->target.name.text, content);
		return 0;
	}
	/* This also clears `err->reason`: a rebuild is no remedy here. */
	error_set(err, err->kind, "%s, and a new schema would lose the table's %s", err->message,
		  content);
	error_add_hint(err, "convert the column with 'db-extract --type', or give it a new name "
			    "with 'db-extract --rename'");
	return error_add_hint(err, "or drop the table, then restore its %s", content);
}

json_t *replace_configure_rewrite(struct load *load, struct error *err)
{
	static const char *const layout[] = {"timePartitioning", "rangePartitioning", "clustering"};
	const struct bq_target *target = &load->target;
	struct buf select = {0};
	const char *content;

	if (find_protected_content(load, &content, err) < 0)
		return NULL;
	if (content) {
		error_set(err, ERR_RETRY, "the table has gained %s during the load", content);
		error_add_hint(err, "no row was changed; run the whole pipeline again");
		return NULL;
	}
	bq_batch_add_select(&select, &load->bq, &load->batch, target->plan.fields);
	json_t *config = bq_query_config_new_with_destination(&load->bq, buf_get_text(&select),
							      &target->name, "WRITE_TRUNCATE");
	for (size_t i = 0; i < ARRAY_LENGTH(layout); i++)
		json_object_set(json_get_member(config, "query"), layout[i],
				json_get_member(target->plan.table, layout[i]));
	buf_release(&select);
	return config;
}

/* The table's fields with the plan's attributes, to free. */
static json_t *merge_attributes(const struct bq_target *target)
{
	static const char *const attributes[] = {"description", "defaultValueExpression"};
	json_t *fields = json_deep_copy(target->table.fields), *field;
	size_t i;

	json_array_foreach(fields, i, field) {
		const json_t *planned =
			bq_field_index_find(&target->plan.field_index, bq_field_get_name(field));

		for (size_t j = 0; j < ARRAY_LENGTH(attributes); j++)
			json_object_set(field, attributes[j],
					json_get_member(planned, attributes[j]));
	}
	return fields;
}

void replace_restore_attributes(struct load *load)
{
	struct bq_target *target = &load->target;
	struct error err = {0};
	int rc = bq_target_refresh(&load->bq, target, &err);

	for (int attempt_count = 0; rc == 0 && target->table.fields; attempt_count++) {
		json_t *fields = merge_attributes(target);

		if (json_equal(fields, target->table.fields))
			rc = 1;
		else if (attempt_count == MAX_CONFLICT_RETRIES)
			rc = bq_target_report_conflict_limit(&err);
		else
			rc = bq_target_patch(&load->bq, target,
					     json_pack("{s{sO}}", "schema", "fields", fields),
					     &err);
		json_decref(fields);
	}
	if (rc < 0)
		log_note("the column descriptions of '%s' were not restored: %s", target->name.text,
			 err.message);
}
