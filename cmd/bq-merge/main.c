/* bq-merge: upsert staged rows into their target by key. */
#include "base/interrupt.h"
#include "base/memory.h"
#include "bigquery/access_policies.h"
#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/settings.h"
#include "bigquery/staging_manifest.h"
#include "first_load.h"
#include "partition_filter.h"
#include "protocol/receipt.h"
#include "skipped_rows.h"
#include "staging_table.h"
#include "stream/stage.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum strategy { STRATEGY_MERGE, STRATEGY_REWRITE };

struct merge_options {
	struct bq_options shared;
	const char *from, *into;
	struct list order_by;
	int strategy;
	bool keep_staging, drop_staging;
};

struct merge_run {
	const struct merge_options *options;
	struct bq bq;
	struct bq_target target;
	struct bq_batch batch;
	char *staging_location;
};

static struct merge describe_merge(const struct merge_run *run)
{
	return (struct merge){&run->bq, &run->batch, &run->target, &run->options->order_by,
			      bq_fields_find_soft_delete(run->target.plan.fields)};
}

static json_t *configure_merge(struct bq_commit *commit, struct error *err)
{
	struct merge m = describe_merge(commit->context);
	struct buf filter = {0}, sql = {0};
	bool partitioned = bq_partitioning_get_column(m.target->plan.table) != NULL;
	json_t *config = NULL;

	if (!partitioned || partition_filter_add(&filter, commit->bq, &m, err) == 0) {
		merge_add_statement(&sql, &m, partitioned ? buf_get_text(&filter) : NULL);
		config = bq_query_config_new(m.bq, buf_get_text(&sql));
	}
	buf_release(&filter);
	buf_release(&sql);
	return config;
}

static json_t *configure_rewrite(struct bq_commit *commit)
{
	struct merge m = describe_merge(commit->context);
	struct buf sql = {0};

	merge_add_rewrite(&sql, &m);
	json_t *config = bq_query_config_new_with_destination(
		m.bq, buf_get_text(&sql), &m.target->name, "WRITE_TRUNCATE_DATA");
	buf_release(&sql);
	return config;
}

static json_t *configure_commit(struct bq_commit *commit, struct error *err)
{
	const struct merge_run *run = commit->context;
	struct merge m = describe_merge(run);

	commit->on_job_failure = ON_FAILURE_ABORT;
	if (check_skipped_rows(commit, &m, err) < 0)
		return NULL;
	if (!run->batch.has_row_version)
		bq_commit_log_add_external(commit->entries, &commit->commit_log,
					   run->batch.snapshot);
	if (first_load_only_inserts(commit))
		return first_load_configure(commit);
	if (run->options->strategy == STRATEGY_REWRITE)
		return configure_rewrite(commit);
	return configure_merge(commit, err);
}

static int check_rewritable(struct merge_run *run, struct error *err)
{
	const struct bq_target *target = &run->target;
	const char *column = bq_partitioning_get_column(target->table.resource);
	int has_policies =
		target->table.resource
			? bq_table_has_access_policies(&run->bq, &target->name, &target->table, err)
			: 0;

	if (has_policies > 0)
		error_set(err, ERR_FAILED,
			  "a rewrite could lose its row policies or column policies");
	else if (has_policies == 0 && column && strcmp(column, INGESTION_TIME) == 0)
		error_set(err, ERR_FAILED, "a rewrite would lose each row's ingestion time");
	else if (has_policies == 0)
		return 0;
	return error_add_hint(err, "use --strategy merge");
}

static int check_order_by(const struct merge_run *run, struct error *err)
{
	const struct list *names = &run->options->order_by;

	if (!run->batch.has_row_version && names->count == 0) {
		error_set(err, ERR_USAGE,
			  "bq-load did not load these rows, so nothing says how new they are");
		return error_add_hint(
			err, "name the columns whose highest values win: --order-by COL,...");
	}
	for (size_t i = 0; i < names->count; i++) {
		const json_t *field = bq_fields_find(run->batch.fields, names->items[i]);

		if (!bq_field_is_ordered(field) || bq_field_is_reserved(field))
			return error_set(err, ERR_USAGE,
					 "--order-by: '%s' is not a column that can be sorted",
					 names->items[i]);
	}
	return 0;
}

static int check_tables(const struct merge_run *run, struct error *err)
{
	const struct bq_table_name *name = &run->target.name;
	const char *staging = json_string_value(json_array_get(run->batch.tables, 0));

	if (name->partition[0])
		return error_set(err, ERR_USAGE, "a merge is into a whole table, not a partition");
	if (staging && strcmp(staging, name->text) == 0)
		return error_set(err, ERR_USAGE, "the target is the staging table too");
	if (!staging && !bq_batch_is_empty(&run->batch))
		return error_set(err, ERR_FAILED, "damaged receipt: member staging names no table");
	if (!run->staging_location || strcasecmp(run->staging_location, run->bq.location) == 0)
		return 0;
	error_set(err, ERR_FAILED, "the target is in %s, but '%s' is in %s", run->bq.location,
		  staging, run->staging_location);
	return error_add_hint(err, "stage the rows in a dataset that is in %s", run->bq.location);
}

static int merge_batch(struct merge_run *run, struct error *err)
{
	bool rewrites = run->options->strategy == STRATEGY_REWRITE;
	bool is_named_staging = run->batch.staging.is_named;
	struct bq_commit commit = {
		.bq = &run->bq,
		.target = &run->target,
		.batch = &run->batch,
		.kind = bq_batch_has_deletes(&run->batch) ? COMMIT_DELETE : COMMIT_UPSERT,
		.configure = configure_commit,
		.context = run,
	};

	if (check_tables(run, err) < 0 || bq_batch_check_mergeable(&run->batch, err) < 0 ||
	    check_order_by(run, err) < 0 || (rewrites && check_rewritable(run, err) < 0) ||
	    (is_named_staging && !run->options->from &&
	     staging_table_check_manifest(&run->bq, &run->batch, err) < 0))
		return -1;
	if (bq_commit(&commit, err) < 0) {
		if (commit.failure == BQ_FAILURE_STAGING_CHANGED)
			err->kind = ERR_CONFLICT;
		return -1;
	}
	/* The statement checks the load id of each row, but would not notice that rows had gone. */
	return is_named_staging && json_get_member(run->batch.receipt->details, "job")
		       ? staging_table_check_manifest(&run->bq, &run->batch, err)
		       : 0;
}

/* Takes ownership of `receipt`. What bq-load was told holds unless this tool is told otherwise. */
static int open_batch(struct merge_run *run, struct receipt *receipt, struct error *err)
{
	struct bq_staging_info staging = bq_staging_info_parse(receipt);
	int rc = bq_settings_inherit(&run->bq.settings, staging.settings, err);

	bq_staging_info_release(&staging);
	run->bq.dry_run |= receipt->status == RECEIPT_DRY_RUN;
	if (bq_batch_open(&run->batch, receipt, &run->bq.settings, err) < 0)
		return -1;
	run->batch.has_row_version = !run->batch.staging.is_external;
	return rc;
}

static int open_and_merge(struct merge_run *run, struct receipt *receipt, struct error *err)
{
	const char *into = run->options->into;

	if (open_batch(run, receipt, err) < 0)
		return -1;
	if (!into && !(into = receipt->target.name))
		return error_set(err, ERR_USAGE, "--into is missing");
	if (bq_target_open(&run->bq, &run->target, into, err) < 0)
		return -1;
	if (merge_batch(run, err) == 0)
		return 0;
	return err->kind == ERR_INTERRUPTED
		       ? -1
		       : error_wrap(err, "cannot merge into '%s'", run->target.name.text);
}

static bool should_drop_staging(const struct merge_run *run, bool merged, const struct error *err)
{
	struct stat input;

	if (run->options->keep_staging)
		return false;
	if (run->batch.staging.is_named || run->batch.staging.is_external)
		return merged && run->options->drop_staging;
	/* A receipt in a file can be given again; one in a pipe is gone. */
	return merged || err->kind == ERR_INTERRUPTED || fstat(STDIN_FILENO, &input) < 0 ||
	       !S_ISREG(input.st_mode);
}

static int finish_merge(struct merge_run *run, int rc, struct error *err)
{
	struct receipt *receipt = run->batch.receipt;

	if (rc < 0)
		bq_cancel_jobs(&run->bq);
	if (should_drop_staging(run, rc == 0 && !run->bq.dry_run, err))
		bq_batch_discard(&run->bq, &run->batch);
	if (rc < 0)
		return -1;
	json_object_del(receipt->details, "note");
	json_object_del(receipt->details, STAGING_MEMBER);
	bq_target_report(&run->bq, &run->target, receipt, RECEIPT_COMMITTED);
	return receipt_write(STDOUT_FILENO, receipt, err);
}

static int merge_receipt(const struct merge_options *options, json_t *settings, struct error *err)
{
	struct merge_run run = {.options = options};
	struct receipt *receipt = options->from ? NULL : receipt_read(STDIN_FILENO, err);
	int rc = -1;

	if (!options->from && !receipt)
		return -1;
	/* After --mode append or replace there is nothing left to do. */
	if (receipt && !json_get_member(receipt->details, STAGING_MEMBER) && receipt->target.name) {
		json_t *unchanged = receipt_to_json(receipt);

		rc = marker_write(STDOUT_FILENO, unchanged, err);
		json_decref(unchanged);
	} else if (bq_open(&run.bq, settings, options->shared.dry_run, err) == 0) {
		if (options->from)
			receipt = staging_table_read_receipt(&run.bq, options->from,
							     &run.staging_location, err);
		if (receipt)
			rc = finish_merge(&run, open_and_merge(&run, receipt, err), err);
	}
	if (receipt != run.batch.receipt)
		receipt_free(receipt);
	free(run.staging_location);
	bq_batch_release(&run.batch);
	bq_target_release(&run.target);
	bq_close(&run.bq);
	return rc;
}

static int run_tool(const struct cli_tool *tool, const struct merge_options *options,
		    struct error *err)
{
	if (options->keep_staging && options->drop_staging)
		return error_set(err, ERR_USAGE,
				 "--keep-staging and --drop-staging exclude each other");
	if (options->into && !options->from)
		return error_set(err, ERR_USAGE,
				 "--into needs --from; a receipt names its own target");
	if (!options->from && cli_require_piped_input(tool, err) < 0)
		return -1;
	json_t *settings = bq_settings_new(&options->shared, err);
	if (!settings)
		return -1;

	interrupt_catch();
	int rc = merge_receipt(options, settings, err);
	json_decref(settings);
	return rc;
}

int main(int argc, char **argv)
{
	struct merge_options options = {0};
	const struct cli_option table[] = {
		CLI_TEXT("from", "STAGING", &options.from,
			 "the table to merge, instead of a receipt"),
		CLI_TEXT("into", "TABLE", &options.into, "the target, with --from"),
		CLI_NAMES("order-by", &options.order_by,
			  "the highest values win, in a table that others loaded"),
		CLI_CHOICE("strategy", "merge|rewrite", &options.strategy,
			   "rewrite needs no DML, but writes the whole table"),
		CLI_TEXT("soft-delete", "COL", &options.shared.soft_delete,
			 "keep deleted rows, with the deletion time in this column"),
		CLI_FLAG("keep-staging", &options.keep_staging, "leave staging to expire"),
		CLI_FLAG("drop-staging", &options.drop_staging,
			 "drop even named or external staging"),
		BQ_OPTIONS(&options.shared),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "bq-merge",
		.synopsis = "[OPTION]... {<RECEIPT | --from STAGING --into TABLE}",
		.summary = "Upsert staged rows into a BigQuery table by key.",
		.example = "... | gzip-chunk | bq-load my-project.shop.users | bq-merge",
		.options = table,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_tool(&tool, &options, &err);

	return stage_exit(&tool, rc, &err);
}
