/* ddb-scan: read the typed items of a DynamoDB table, or of an export of one. */
#include "base/calendar.h"
#include "base/memory.h"
#include "cli/cli.h"
#include "export.h"
#include "format/json/documents.h"
#include "stream/stage.h"
#include "table_scan.h"

#include <unistd.h>

/* AWS states no bound for the staleness of such a read, which is usually below a second. */
#define EVENTUAL_CONSISTENCY_MARGIN (5 * MINUTE)

struct ddb_scan_options {
	const char *table, *export;
	struct table_scan_options scan;
};

static int scan_table(struct dynamodb *table, const struct ddb_scan_options *options,
		      struct header *header, struct error *err)
{
	struct worker_pool pool = {.out.fd = STDOUT_FILENO};
	int64_t units;

	/* A stale item must not outrank a row that another run has read since the item changed. */
	if (options->scan.eventually_consistent)
		header->snapshot -= EVENTUAL_CONSISTENCY_MARGIN;
	header->format = xstrdup(FORMAT_TYPED "items");
	if (writer_begin(&pool.out, header, STREAM_NDJSON, err) < 0)
		return -1;
	if (table_scan_run(table, &options->scan, &pool, &units, err) < 0)
		return error_wrap(err, "cannot scan table '%s'", options->table);
	struct trailer trailer = {.counters = json_pack("{sI}", "read_units", (json_int_t)units)};
	int rc = writer_finish(&pool.out, &trailer, err);
	trailer_release(&trailer);
	return rc;
}

static int read_export(const struct ddb_scan_options *options, struct header *header,
		       struct error *err)
{
	struct table_export export = {0};
	struct worker_pool pool = {.out.fd = STDOUT_FILENO};
	int rc = export_open(&export, options->export, header, err);

	if (rc == 0 && (rc = writer_begin(&pool.out, header, STREAM_NDJSON, err)) == 0)
		rc = export_read(&export, &pool, (size_t)options->scan.segments, err);
	export_release(&export);
	if (rc < 0)
		return error_wrap(err, "cannot read the export '%s'", options->export);
	return writer_finish(&pool.out, &(struct trailer){0}, err);
}

static int check_options(const struct cli_tool *tool, const struct ddb_scan_options *o,
			 struct error *err)
{
	if (!o->table && !o->export)
		return cli_reject_missing_argument(tool, "TABLE", err);
	if (o->export && (o->scan.max_rcu || o->scan.eventually_consistent))
		return error_set(err, ERR_USAGE,
				 "--max-rcu and --eventually-consistent are for a live table");
	return 0;
}

static int run_scan(const struct cli_tool *tool, const struct ddb_scan_options *options,
		    struct error *err)
{
	if (check_options(tool, options, err) < 0)
		return -1;
	struct header header = {.source = xstrdup_or_null(options->table)};
	struct dynamodb *table = NULL;
	int rc = 0;

	header_start_run(&header);
	header.snapshot = header.started;
	if (options->table && (!(table = dynamodb_open(options->table, err)) ||
			       table_scan_read_description(table, &header, err) < 0))
		rc = error_wrap(err, "cannot open table '%s'", options->table);
	if (rc == 0)
		rc = options->export ? read_export(options, &header, err)
				     : scan_table(table, options, &header, err);
	dynamodb_free(table);
	header_release(&header);
	return rc;
}

int main(int argc, char **argv)
{
	struct ddb_scan_options options = {.scan.segments = 8};
	const struct cli_option table[] = {
		CLI_TEXT("export", "URL", &options.export,
			 "read this export; TABLE then only gives the key"),
		CLI_INT("max-rcu", &options.scan.max_rcu, 1, 10000000,
			"maximum read capacity units per second"),
		CLI_FLAG("eventually-consistent", &options.scan.eventually_consistent,
			 "half the cost, but may miss the latest writes"),
		CLI_INT("jobs", &options.scan.segments, 1, 256, "segments or files at a time (8)"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "ddb-scan",
		.synopsis = "[OPTION]... TABLE | --export URL [TABLE]",
		.summary = "Read the typed items of a DynamoDB table, or of an export of one.",
		.example = "ddb-scan users --max-rcu 500 | ddb-to-json | from-ndjson",
		.options = table,
		.operand = &options.table,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_scan(&tool, &options, &err);

	return stage_exit(&tool, rc, &err);
}
