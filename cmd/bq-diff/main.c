/* bq-diff: keep only the rows that differ from a BigQuery table, deletes included. */
#include "bigquery/job.h"
#include "repair.h"
#include "report.h"
#include "stream/stage.h"
#include "target_rows.h"

#include <limits.h>
#include <unistd.h>

/* The input is still read to its end, so that the stage before this one succeeds. */
static int perform_dry_run(struct reader *in, struct target_query *q, struct error *err)
{
	struct lines lines = {0};
	int rc = target_show_plan(q, err) < 0 ? -1 : 1;

	while (rc > 0)
		rc = reader_read_lines(in, &lines, MIB, err);
	buf_release(&lines.text);
	return rc;
}

static int repair_or_report(const struct bq_diff_options *options, struct reader *in,
			    struct target_query *q, struct error *err)
{
	bool is_dry_run = reader_get_header(in)->dry_run;

	if (is_dry_run && perform_dry_run(in, q, err) < 0)
		return -1;
	if (!options->check)
		return repair_write_stream(options, in, q, err);
	return is_dry_run ? 0 : report_print_differences(options, in, q, err);
}

static int plan_and_compare(const struct bq_diff_options *options, struct reader *in, struct bq *bq,
			    const struct bq_target *target, struct error *err)
{
	struct header *header = reader_get_header(in);
	struct comparison_plan plan = {0};
	struct target_query q = {.bq = bq,
				 .target = target,
				 .plan = &plan,
				 .where = options->target_where,
				 .shard_id = header->shard_id,
				 .snapshot = header->snapshot};

	header->dry_run |= options->shared.dry_run;
	bool has_source_id = schema_find(&header->schema, SOURCE_ID_COLUMN) >= 0;
	int rc = -1;
	if (bq_target_check_owner(bq, target, err) >= 0 &&
	    bq_target_check_sharding(bq, target, header->shard_id, has_source_id, err) == 0)
		rc = comparison_plan_build(&plan, options, header, target, err);
	if (rc == 0)
		rc = repair_or_report(options, in, &q, err);
	comparison_plan_release(&plan);
	if (rc == 0)
		return 0;
	bq_cancel_jobs(bq);
	if (err->kind == ERR_DIFFERENT || err->kind == ERR_INTERRUPTED)
		return -1;
	return error_wrap(err, "cannot compare '%s'", target->name.text);
}

static int open_and_compare(const struct bq_diff_options *options, json_t *settings,
			    struct error *err)
{
	struct reader *in = reader_open(STDIN_FILENO, STREAM_ROWS, err);
	struct bq_target target = {0};
	struct bq bq = {0};
	int rc = in ? bq_open(&bq, settings, false, err) : -1;

	bq.is_read_only = true;
	if (rc == 0 && (rc = bq_target_open(&bq, &target, options->table, err)) == 0)
		rc = plan_and_compare(options, in, &bq, &target, err);
	bq_target_release(&target);
	bq_close(&bq);
	reader_free(in);
	return rc;
}

static int check_options(struct bq_diff_options *o, struct error *err)
{
	if (delete_guard_parse(&o->delete_guard, o->max_delete, (uint64_t)o->min_guarded_rows,
			       err) < 0)
		return -1;
	if (o->state && strcmp(o->state, "-") == 0)
		return error_set(
			err, ERR_USAGE,
			"the rows are on stdin, so give --state the URL that state-get takes");
	if (o->cursor && !o->state)
		return error_set(err, ERR_USAGE, "--cursor needs --state");
	return 0;
}

static int run_command(struct bq_diff_options *options, struct error *err)
{
	if (check_options(options, err) < 0)
		return -1;
	json_t *settings = bq_settings_new(&options->shared, err);
	int rc = settings ? open_and_compare(options, settings, err) : -1;

	json_decref(settings);
	return rc;
}

int main(int argc, char **argv)
{
	struct bq_diff_options o = {
		.max_delete = "50%", .max_temp = spool_get_free_disk_limit(), .samples = 5};
	const struct cli_option table[] = {
		CLI_FLAG("check", &o.check, "only report, and exit 5 if anything differs"),
		CLI_INT("samples", &o.samples, 0, 1000,
			"keys to show for each kind of difference (5)"),
		CLI_TEXT("state", "URL", &o.state, "leave the rows past this position to the sync"),
		CLI_TEXT("cursor", "COL", &o.cursor, "the column that the position is of"),
		CLI_NAMES("key", &o.shared.key,
			  "the columns that identify a row (the stream's key)"),
		CLI_TEXT("target-where", "SQL", &o.target_where,
			 "the rows of the table that a filtered stream covers"),
		CLI_TEXT("max-delete", "N[%]", &o.max_delete,
			 "maximum number of rows to delete (50%)"),
		CLI_INT("min-guarded-rows", &o.min_guarded_rows, 0, INT_MAX, MIN_GUARDED_ROWS_HELP),
		CLI_FLAG("withhold-deletes", &o.withhold_deletes,
			 "past --max-delete, send only inserts and updates"),
		BQ_OWNER_OPTIONS(&o.shared),
		CLI_TEXT("soft-delete", "COL", &o.soft_delete,
			 "the column for the time of deletion"),
		CLI_FLAG("add-columns", &o.add_columns, "accept columns that the table lacks"),
		CLI_NAMES("ignore", &o.ignore, "columns not to compare"),
		CLI_TEXT("timezone", "ZONE", &o.shared.timezone,
			 "the zone for casts to and from TIMESTAMP"),
		CLI_FLAG("allow-lossy", &o.shared.allow_lossy, "round decimals as the table does"),
		CLI_SIZE("max-temp", &o.max_temp,
			 "maximum temporary disk space (half of what is free)"),
		CLI_INT("jobs", &o.jobs, 1, 64,
			"threads that hash and compress (the CPUs, up to 4)"),
		CLI_FLAG("create-dataset", &o.shared.create_dataset,
			 "treat a missing dataset as an empty table"),
		CLI_TEXT("location", "LOCATION", &o.shared.location,
			 "where the dataset is, or is to be"),
		CLI_TEXT("billing-project", "ID", &o.shared.billing_project,
			 "the project that runs the jobs (the table's)"),
		CLI_LIST("label", "NAME=VALUE", &o.shared.labels, "a label for every job"),
		CLI_CHOICE("priority", "interactive|batch", &o.shared.priority, "of queries"),
		CLI_SIZE("max-bytes-billed", &o.shared.max_bytes_billed,
			 "fail a query that would bill more"),
		CLI_FLAG("dry-run", &o.shared.dry_run, "show what a scan would read, and run none"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "bq-diff",
		.synopsis = "[OPTION]... TABLE <ROWS",
		.summary =
			"Keep only the rows that differ from a BigQuery table, deletes included.",
		.example = "db-extract \"$DB\" --table users | bq-diff --check shop.users",
		.options = table,
		.needs_piped_input = true,
		.operand = &o.table,
		.required_operand = "TABLE",
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_command(&o, &err);

	return o.check ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
