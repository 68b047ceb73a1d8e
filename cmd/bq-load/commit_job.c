/* The one job that appends staging to the target, or replaces the target with it. */
#include "bigquery/access_policies.h"
#include "bigquery/idempotent_append.h"
#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "cli/log.h"
#include "load.h"
#include "replace.h"

struct load_commit_context {
	struct load *load;
	bool by_dml;
	bool was_missing; /* the target, just before the commit */
};

static void add_columns(struct buf *sql, const json_t *fields, const char *prefix)
{
	json_t *field;
	size_t i;

	json_array_foreach(fields, i, field)
		sql_add(sql, "%s%s%N", i ? ", " : "", prefix, bq_field_get_name(field));
}

/* Only DML keeps the rows of other shards, and is documented to keep access policies. */
static json_t *replace_by_dml(struct load *load, const char *select, struct error *err)
{
	const struct bq_target *target = &load->target;
	const json_t *table = target->plan.table;
	const char *partition = target->name.partition;
	struct buf sql = {0};
	int rc = 0;

	if (*partition && strcmp(bq_partitioning_get_column(table), INGESTION_TIME) == 0) {
		error_set(err, ERR_FAILED,
			  "this takes DML, which cannot replace a partition by ingestion time");
		error_add_hint(
			err,
			"if the table has no row or column policies, give the account " LIST_POLICIES);
		error_add_hint(err, "or load a table that is partitioned by a column");
		return NULL;
	}
	sql_add(&sql, "MERGE %N AS " OLD_ROW " USING (SELECT * FROM (\n%s\n) AS " NEW_ROW,
		target->name.text, select);
	if (*partition) {
		buf_add_text(&sql, " WHERE IF(");
		rc = bq_partitioning_add_predicate(&sql, table, NEW_ROW, partition, err);
		buf_add_text(&sql, ", TRUE, ERROR('some rows belong to other partitions'))");
	}
	buf_add_text(&sql, ") AS " NEW_ROW " ON FALSE\nWHEN NOT MATCHED THEN INSERT (");
	add_columns(&sql, target->plan.fields, "");
	buf_add_text(&sql, ") VALUES (");
	add_columns(&sql, target->plan.fields, NEW_ROW ".");
	buf_add_text(&sql, ")\nWHEN NOT MATCHED BY SOURCE AND ");
	if (!*partition)
		bq_partitioning_add_match_all(&sql, table, OLD_ROW);
	else if (rc == 0)
		rc = bq_partitioning_add_predicate(&sql, table, OLD_ROW, partition, err);
	if (load->header->shard_id) {
		buf_add_text(&sql, " AND ");
		sql_add_shard_predicate(&sql, load->header->shard_id);
	}
	buf_add_text(&sql, " THEN DELETE");
	json_t *config = rc < 0 ? NULL : bq_query_config_new(&load->bq, buf_get_text(&sql));
	buf_release(&sql);
	return config;
}

static json_t *append_by_dml(struct load *load, const char *select)
{
	struct buf sql = {0};

	sql_add(&sql, "INSERT %N (", load->target.name.text);
	add_columns(&sql, load->target.plan.fields, "");
	sql_add(&sql, ")\n%s", select);
	json_t *config = bq_query_config_new(&load->bq, buf_get_text(&sql));
	buf_release(&sql);
	return config;
}

static int back_up_table(struct load *load, struct error *err)
{
	/* A table that was just created must not wipe out the backup of one that was lost. */
	if (load->target.table.row_count == 0)
		return 0;
	if (load->bq.dry_run) {
		log_note("would first copy it to '%s'", load->backup.text);
		return 0;
	}
	json_t *config = bq_copy_config_new(json_pack("[o]", bq_name_to_json(&load->target.name)),
					    &load->backup, "WRITE_TRUNCATE");
	json_object_del(json_get_member(config, "copy"), "createDisposition");
	int rc = bq_job_run(&load->bq, config, NULL, NULL, err);
	json_decref(config);
	if (rc < 0 && err->kind == ERR_FAILED)
		error_add_hint(err, "--backup takes a table in a dataset that exists, in %s",
			       load->bq.location);
	return rc < 0 ? error_wrap(err, "cannot copy it to '%s'", load->backup.text) : 0;
}

static const char *get_write_disposition(const struct bq_commit *commit)
{
	if (!commit->batch->replaces)
		return "WRITE_APPEND";
	return commit->target->name.partition[0] ? "WRITE_TRUNCATE" : "WRITE_TRUNCATE_DATA";
}

static json_t *configure_query(struct bq_commit *commit, const char *filter, struct error *err)
{
	const struct load_commit_context *w = commit->context;
	struct load *load = w->load;
	const struct bq_table_name *name = &load->target.name;
	bool may_be_rejected = bq_fields_have_required(load->target.plan.fields);
	bool by_dml = w->by_dml || (load->batch.replaces && load->header->shard_id) ||
		      (may_be_rejected && commit->method == METHOD_FALLBACK);
	struct buf select = {0};
	json_t *config;

	commit->on_job_failure =
		may_be_rejected && !by_dml ? ON_FAILURE_FALL_BACK : ON_FAILURE_ABORT;
	bq_batch_add_select(&select, &load->bq, &load->batch, load->target.plan.fields);
	buf_add_text(&select, filter);
	if (!by_dml)
		config = bq_query_config_new_with_destination(&load->bq, buf_get_text(&select),
							      name, get_write_disposition(commit));
	else if (load->batch.replaces)
		config = replace_by_dml(load, buf_get_text(&select), err);
	else
		config = append_by_dml(load, buf_get_text(&select));
	buf_release(&select);
	return config;
}

static json_t *configure_job(struct bq_commit *commit, const char *filter, struct error *err)
{
	const struct load_commit_context *w = commit->context;
	struct load *load = w->load;
	/* Only a copy that appends is sure to keep the table's metadata, so it can replace no table
	 * but one that nothing has written to. */
	bool can_copy =
		!load->batch.replaces || (w->was_missing && commit->commit_log.sequence == 0 &&
					  load->target.table.row_count == 0);

	/* Copies and loads are free, but BigQuery rejects them some tables that a query can write,
	 * such as those with row policies. */
	bool is_free = load->batch.staging.is_copyable && commit->method == METHOD_PREFERRED &&
		       bq_schema_plan_can_copy(&load->target.plan, &load->batch) && !*filter &&
		       !w->by_dml &&
		       (can_copy || (load->only_chunk.length && !load->header->shard_id));
	if (load->target.plan.rewrites_schema) {
		commit->on_job_failure = ON_FAILURE_ABORT;
		return replace_configure_rewrite(load, err);
	}
	if (!is_free)
		return configure_query(commit, filter, err);
	commit->on_job_failure = ON_FAILURE_FALL_BACK;
	return can_copy ? bq_copy_config_new(bq_batch_get_table_references(&load->batch),
					     &load->target.name, "WRITE_APPEND")
			: load_create_job_config(load, &load->target.name, "WRITE_TRUNCATE_DATA");
}

static json_t *configure_commit(struct bq_commit *commit, struct error *err)
{
	struct load_commit_context *w = commit->context;
	struct buf filter = {0};
	json_t *config = NULL;

	if (load_check_history(&w->load->request, &commit->target->table, &commit->commit_log,
			       err) == 0 &&
	    bq_idempotent_append_configure(w->load->header, commit, &filter, err) == 0 &&
	    (!w->load->options->backup || back_up_table(w->load, err) == 0))
		config = configure_job(commit, buf_get_text(&filter), err);
	buf_release(&filter);
	return config;
}

/* An editor may not list row policies; DML is then the way that is safe in either case. */
static int choose_write_method(struct load_commit_context *w, struct error *err)
{
	struct bq_target *target = &w->load->target;
	int has_policies = w->load->batch.replaces && target->table.resource
				   ? bq_table_has_access_policies(&w->load->bq, &target->name,
								  &target->table, err)
				   : 0;

	if (has_policies < 0 && err->kind != ERR_FAILED)
		return -1;
	if (has_policies < 0)
		log_verbose("replacing by DML: %s", err->message);
	w->by_dml = has_policies != 0;
	w->was_missing = !target->table.resource;
	return 0;
}

static enum commit_kind get_commit_kind(const struct bq_batch *batch)
{
	if (batch->rebuilds)
		return COMMIT_REBUILD;
	return batch->replaces ? COMMIT_REPLACE : COMMIT_APPEND;
}

int load_commit(struct load *load, struct error *err)
{
	struct load_commit_context w = {.load = load};
	struct http_body media = {.data = load->only_chunk.data, .length = load->only_chunk.length};
	struct bq_commit commit = {
		.bq = &load->bq,
		.target = &load->target,
		.batch = &load->batch,
		.kind = get_commit_kind(&load->batch),
		.configure = configure_commit,
		.context = &w,
		.media = &media,
	};
	int rc = bq_target_refresh(&load->bq, &load->target, err) < 0 ||
				 replace_check_row_loss(load, err) < 0 ||
				 choose_write_method(&w, err) < 0
			 ? -1
			 : bq_commit(&commit, err);

	if (rc == 0 && load->target.plan.rewrites_schema && !load->bq.dry_run)
		replace_restore_attributes(load);
	if (rc < 0 && w.by_dml && err->kind == ERR_FAILED &&
	    commit.failure == BQ_FAILURE_DML_NEEDS_BILLING)
		error_add_hint(
			err,
			"a table without row or column policies is replaced without DML if the account has " LIST_POLICIES);
	if (rc < 0 && err->kind != ERR_INTERRUPTED)
		error_wrap(err, "cannot %s '%s'", load->batch.replaces ? "replace" : "append to",
			   load->target.name.text);
	return rc;
}
