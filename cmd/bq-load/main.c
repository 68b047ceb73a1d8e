/* bq-load: load chunks into BigQuery, as staging for bq-merge or straight into a table. */
#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"
#include "bigquery/job.h"
#include "bigquery/staging_manifest.h"
#include "cli/log.h"
#include "load.h"
#include "protocol/receipt.h"
#include "stream/stage.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

static int write_staged_receipt(struct load *load, struct error *err)
{
	struct receipt *receipt = load->batch.receipt, *published = NULL;

	bq_staging_info_write(&load->batch.staging, receipt);
	bq_target_report(&load->bq, &load->target, receipt, RECEIPT_STAGED);
	if (load->bq.dry_run) {
		log_note("would stage %" PRId64 " rows for '%s'",
			 bq_batch_get_row_count(&load->batch), load->target.name.text);
		bq_schema_plan_log(&load->target.plan, &load->batch);
	} else if (load->options->staging_table) {
		receipt = published =
			bq_manifest_publish(&load->bq, &load->batch, &load->named_staging,
					    load->options->staging_expiry, err);
		if (!receipt)
			return -1;
		bq_batch_discard(&load->bq, &load->batch);
		bq_target_report(&load->bq, &load->target, receipt, RECEIPT_STAGED);
	}
	json_object_set_new(receipt->details, "note",
			    json_string("the target is unchanged until bq-merge"));
	int rc = receipt_write(STDOUT_FILENO, receipt, err);
	receipt_free(published);
	return rc;
}

static int commit_batch(struct load *load, struct error *err)
{
	const struct header *header = load->header;
	struct receipt *receipt = load->batch.receipt;

	/* By the stream and not the load, so that a saved stream is not appended twice in a row. */
	if (load->options->mode == MODE_APPEND) {
		free(load->batch.staging.load_id);
		load->batch.staging.load_id =
			xasprintf("%s %" PRId64 " %" PRId64 " %" PRId64, header->run,
				  header->snapshot, bq_batch_get_row_count(&load->batch),
				  json_get_int(receipt->details, "bytes", 0));
	}
	if (load_commit(load, err) < 0)
		return -1;
	bq_batch_discard(&load->bq, &load->batch);
	load->batch.tables = NULL;
	json_object_del(receipt->details, STAGING_MEMBER);
	bq_target_report(&load->bq, &load->target, receipt, RECEIPT_COMMITTED);
	return receipt_write(STDOUT_FILENO, receipt, err);
}

static int load_stream(struct load *load, struct error *err)
{
	if (!(load->in = chunk_reader_open(STDIN_FILENO, err)))
		return -1;
	load->header = chunk_reader_get_header(load->in);
	load->bq.dry_run |= load->header->dry_run;
	if (load_validate_input(load, err) < 0)
		return -1;
	int rc = load_chunks(load, err);
	if (rc == 0)
		rc = load->options->mode == MODE_STAGE ? write_staged_receipt(load, err)
						       : commit_batch(load, err);
	if (rc == 0)
		return 0;
	bq_cancel_jobs(&load->bq);
	bq_batch_discard(&load->bq, &load->batch);
	return -1;
}

/* The name of a given option that needs --mode replace, or NULL. */
static const char *find_replace_option(const struct load_options *o)
{
	const struct {
		const char *name;
		bool is_given;
	} options[] = {
		{"backup", o->backup != NULL},
		{"allow-empty", o->permissions.allow_empty},
		{"allow-filtered", o->permissions.allow_filtered},
		{"max-delete", o->max_delete != NULL},
		{"allow-retype", o->allow_retype},
		{"rebuild", o->rebuild},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
		if (options[i].is_given)
			return options[i].name;
	return NULL;
}

static int check_options(struct load_options *o, struct error *err)
{
	const char *replace_option = find_replace_option(o);
	struct bq_table_name name;

	if (o->staging_table && o->mode != MODE_STAGE)
		return error_set(err, ERR_USAGE, "--staging-table is only for --mode stage");
	if (replace_option && o->mode != MODE_REPLACE)
		return error_set(err, ERR_USAGE, "--%s is only for --mode replace", replace_option);
	if (delete_guard_parse(&o->delete_guard, o->max_delete, (uint64_t)o->min_guarded_rows,
			       err) < 0)
		return -1;
	if (o->via && !text_starts_with(o->via, "gs://"))
		return error_set(err, ERR_USAGE, "--via takes gs://BUCKET/PREFIX");
	if (o->staging_expiry < MINUTE || o->staging_expiry > 3650 * DAY)
		return error_set(err, ERR_USAGE, "--staging-expiry takes 1m to 3650d");
	return bq_name_parse(&name, o->table, err);
}

static int run_load(struct load_options *options, struct error *err)
{
	struct load load = {.options = options};

	if (check_options(options, err) < 0)
		return -1;
	json_t *settings = bq_settings_new(&options->shared, err);
	if (!settings)
		return -1;
	interrupt_catch();
	int rc = bq_open(&load.bq, settings, options->shared.dry_run, err);
	if (rc == 0)
		rc = load_stream(&load, err);
	buf_release(&load.only_chunk);
	bq_batch_release(&load.batch);
	bq_target_release(&load.target);
	bq_close(&load.bq);
	chunk_reader_free(load.in);
	json_decref(settings);
	return rc;
}

int main(int argc, char **argv)
{
	struct load_options options = {
		.staging_expiry = 3 * DAY,
		.max_temp = SPOOL_DEFAULT_LIMIT,
		.jobs = 8,
	};
	const struct cli_option table[] = {
		CLI_CHOICE("mode", "stage|append|replace", &options.mode,
			   "what to do with the rows (stage)"),
		CLI_TEXT("staging-dataset", "NAME", &options.staging_dataset,
			 "stage there, not beside the table"),
		CLI_TEXT("staging-table", "NAME", &options.staging_table,
			 "stage under this name, for 'bq-merge --from'"),
		CLI_DURATION("staging-expiry", &options.staging_expiry,
			     "how long staging lasts (3d)"),
		CLI_TEXT("backup", "NAME", &options.backup,
			 "copy the table there before replacing it"),
		CLI_FLAG("allow-empty", &options.permissions.allow_empty,
			 "let a stream with no rows replace the table"),
		CLI_FLAG("allow-filtered", &options.permissions.allow_filtered,
			 "let the rows of a query or filter replace the table"),
		CLI_FLAG("discard-history", &options.permissions.discard_history,
			 DISCARD_HISTORY_HELP),
		CLI_TEXT("max-delete", "N[%]", &options.max_delete,
			 "maximum number of rows that a replace may lose"),
		CLI_INT("min-guarded-rows", &options.min_guarded_rows, 0, INT_MAX,
			MIN_GUARDED_ROWS_HELP),
		CLI_FLAG("allow-retype", &options.allow_retype,
			 "let a replace change the types of columns"),
		CLI_FLAG("rebuild", &options.rebuild,
			 "replace the columns too, and forget earlier runs"),
		BQ_OWNER_OPTIONS(&options.shared),
		CLI_FLAG("trust-input", &options.permissions.trust_input,
			 "let input without markers remove rows"),
		CLI_TEXT("via", "gs://BUCKET/PREFIX", &options.via,
			 "upload there, and load in one job"),
		CLI_INT("jobs", &options.jobs, 1, 32, "chunks in flight at once (8)"),
		CLI_SIZE("max-temp", &options.max_temp, "the most temporary disk to use (1.5G)"),
		BQ_OPTIONS(&options.shared),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "bq-load",
		.synopsis = "[OPTION]... TABLE <CHUNKS",
		.summary = "Load chunks into BigQuery: stage them for bq-merge, append or replace.",
		.example = "db-extract \"$DB\" --table users | to-ndjson | gzip-chunk | "
			   "bq-load my-project.shop.users | bq-merge",
		.operand = &options.table,
		.required_operand = "TABLE",
		.options = table,
		.needs_piped_input = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_load(&options, &err);

	return stage_exit(&tool, rc, &err);
}
