/* diffsync: sync every table of a database, by composing the filters. It moves no rows itself. */
#include "base/calendar.h"
#include "base/interrupt.h"
#include "cli/log.h"
#include "command_line.h"
#include "console.h"
#include "metrics.h"
#include "report.h"
#include "scheduler.h"

#include <limits.h>

struct sync_run {
	struct command_line *line;
	struct option_registry registry;
	struct option_set options; /* of --options */
	struct sync_status status;
	struct task_list tasks;
};

static int parse_table_options(struct sync_run *run, struct error *err)
{
	const struct list *texts = &run->line->option_texts;

	for (size_t i = 0; i < texts->count; i++)
		if (registry_parse_text(&run->registry, texts->items[i], &run->options, err) < 0)
			return error_wrap(err, "--options");
	return table_rules_validate(&run->line->config, &run->registry, err);
}

/* What only shows a plan works before the state's directory exists. */
static int load_status(struct sync_run *run, struct error *err)
{
	const struct sync_settings *settings = &run->line->settings;

	if (!settings->state_prefix ||
	    sync_status_load(&run->status, settings->state_prefix, err) == 0)
		return 0;
	if (!settings->print && !run->line->print_config)
		return -1;
	log_verbose("%s", err->message);
	return 0;
}

static int list_tasks(struct sync_run *run, struct error *err)
{
	const struct option_sources sources = {&run->line->config, &run->registry, &run->options};

	if (load_status(run, err) < 0)
		return -1;
	if (parse_table_options(run, err) == 0 &&
	    task_list_build(&run->tasks, &sources, &run->status, err) == 0)
		return 0;
	task_list_fail_known(&run->tasks, &sources, &run->status, err->message);
	return -1;
}

/* Returns the exit status, or -1. */
static int sync_tables(struct sync_run *run, struct error *err)
{
	const struct sync_settings *settings = &run->line->settings;
	struct error save_error = {0};
	int rc = list_tasks(run, err);

	if (run->line->print_config)
		return rc < 0 ? -1 : report_config(&run->tasks, settings, run->line->state, err);
	if (rc == 0)
		rc = scheduler_run(&run->tasks, &run->registry, err);
	console_finish();
	interrupt_reset();
	if (scheduler_save_results(&run->tasks, settings, &save_error) < 0 && rc == 0) {
		*err = save_error;
		rc = -1;
	}
	if (rc < 0 || report_write_output(&run->tasks, settings, err) < 0)
		return -1;
	return report_summarize(&run->tasks, settings);
}

static bool writes_metrics(const struct command_line *line)
{
	return line->settings.metrics_path && settings_allow_writes(&line->settings) &&
	       !line->check && !line->status && !line->print_config;
}

static int run_command(struct command_line *line, const struct cli_tool *tool, char **argv,
		       struct error *err)
{
	struct sync_run run = {.line = line, .registry.settings = &line->settings};
	struct error metrics_error = {0};
	int status = command_line_resolve(line, tool, argv, err);

	interrupt_catch();
	if (status == 0 && line->status)
		status = load_status(&run, err) < 0
				 ? -1
				 : report_status(&run.status, &line->settings, err);
	else if (status == 0)
		status = sync_tables(&run, err);
	console_finish();
	if (writes_metrics(line) && metrics_write(line->settings.metrics_path, &run.tasks,
						  status != 0, &metrics_error) < 0) {
		log_error(&metrics_error);
		status = status ?: 1;
	}
	task_list_release(&run.tasks);
	sync_status_release(&run.status);
	option_set_release(&run.options);
	registry_release(&run.registry);
	return status;
}

int main(int argc, char **argv)
{
	struct command_line line = {
		.settings = {.jobs = 4, .max_rows = 5000000, .reconcile_interval = DAY}};
	struct sync_settings *settings = &line.settings;
	const struct cli_option options[] = {
		CLI_TEXT("config", "FILE", &line.config_path,
			 "settings and each table's options, in YAML"),
		CLI_TEXT("state", "PREFIX", &line.state,
			 "where positions are kept: a directory, s3:// or gs://"),
		CLI_TEXT("tables", "FILE", &settings->table_list,
			 "the output of db-tables, as you have edited it"),
		CLI_LIST("exclude", "GLOB", &settings->excludes, "not these tables"),
		CLI_ARGUMENTS("options", "TEXT", &line.option_texts,
			      "options of the stages, for every table"),
		CLI_INT("jobs", &settings->jobs, 1, 256, "tables at a time (4)"),
		CLI_INT("max-rows", &settings->max_rows, 1, INT_MAX,
			"rows in each run of a first load (5000000)"),
		CLI_TEXT("reconcile-every", "DURATION", &line.reconcile_every,
			 "how often to run bq-diff too, or 'never' (1d)"),
		CLI_TEXT("source-id", "NAME", &settings->source_id,
			 "this shard's name, in tables that shards share"),
		CLI_TEXT("target-prefix", "TEXT", &settings->target_prefix,
			 "put this before each target's name"),
		CLI_CHOICE("format", "ndjson|parquet", &settings->format,
			   "of the uploads to BigQuery (ndjson)"),
		CLI_TEXT("glue", "DATABASE", &settings->glue_database,
			 "register the lake's tables there"),
		CLI_FLAG("append", &settings->append,
			 "add to the lake's tables that have a cursor"),
		CLI_TEXT("metrics", "FILE", &settings->metrics_path,
			 "write each table's lag and last success, for Prometheus"),
		CLI_FLAG("check", &line.check, "only compare, and exit 5 if anything differs"),
		CLI_FLAG("repair", &line.repair, "compare now, and apply the differences"),
		CLI_FLAG("resync", &line.resync, "rebuild the named tables, and reset their state"),
		CLI_FLAG("adopt", &settings->adopt,
			 "take over tables that another source or program wrote"),
		CLI_FLAG("status", &line.status,
			 "show each table's last run, from the state alone"),
		CLI_FLAG("print", &settings->print, "show the pipelines, and run none"),
		CLI_FLAG("print-config", &line.print_config,
			 "write a config for these tables and options"),
		CLI_FLAG("dry-run", &settings->dry_run, "estimate the bill, and change nothing"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "diffsync",
		.synopsis = "[URL] DESTINATION [GLOB]... [OPTION]...",
		.summary =
			"Sync a database's tables to a BigQuery dataset, or to a lake (s3://, gs:// or a path).",
		.example = "diffsync \"$DB\" my-project.shop --state gs://ops/state/",
		.options = options,
		.operands = &line.operands,
	};
	struct error err = {0};

	command_line_extract_url(&argc, argv);
	int status =
		cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_command(&line, &tool, argv, &err);
	command_line_release(&line);
	int failure_status = cli_exit(&tool, status, &err);
	return status < 0 ? failure_status : status;
}
