/* db-extract: read a table or query from one snapshot, and write a row stream. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/zone.h"
#include "cli/cli.h"
#include "copy_rows.h"
#include "db/url.h"
#include "stream/stage.h"

#include <limits.h>
#include <unistd.h>

#define DEFAULT_LOCK_TIMEOUT (30 * SECOND)
#define SHARD_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* The name goes into SQL and into paths as it is. */
static int check_shard_id(const char *name, struct error *err)
{
	if (*name && !name[strspn(name, SHARD_ID_CHARACTERS)])
		return 0;
	return error_set(err, ERR_USAGE,
			 "--source-id takes letters, digits, _ and - only, not '%s'", name);
}

static const char *find_usage_error(const struct extract_options *o)
{
	if (!o->table == !o->query)
		return "give either --table or --query";
	if (o->only && !o->table)
		return "--only needs --table";
	if (!o->cursor && (o->since || o->settled))
		return "--since and --settled need --cursor";
	if (o->state && !o->cursor && !o->max_rows)
		return "--state needs --cursor or --max-rows";
	if (o->settled && o->max_rows)
		return "--max-rows cannot send each row exactly once, as --settled must";
	if (o->cursor && !o->state && !o->since)
		return "--cursor needs --state, or --since, to know where to start";
	if (o->settled && !o->state)
		return "--settled needs --state";
	return NULL;
}

/* After a dry run, later stages get the columns and no rows, and can show their own plans. */
static int extract_rows(const struct extract_options *options, struct error *err)
{
	struct extract_plan plan = {0};
	struct writer out = {.fd = STDOUT_FILENO};
	struct trailer trailer = {0};
	int rc = extract_plan_build(&plan, options, err);
	bool writes = !options->dry_run || !isatty(STDOUT_FILENO);

	if (rc == 0 && options->dry_run)
		extract_plan_log(&plan);
	if (rc == 0 && writes)
		rc = writer_begin(&out, &plan.header, STREAM_ROWS, err);
	if (rc == 0 && !options->dry_run &&
	    (rc = copy_rows(&plan, &out, &trailer.counters, err)) == 0)
		trailer.position = extract_plan_build_position(&plan, out.rows);
	if (rc == 0 && writes)
		rc = writer_finish(&out, &trailer, err);
	trailer_release(&trailer);
	writer_release(&out);
	extract_plan_release(&plan);
	return rc;
}

static int run_command(const struct cli_tool *tool, struct extract_options *o, struct error *err)
{
	char *url = db_url_resolve(o->url, err);
	int rc = 0;

	if (!url)
		return -1;
	o->url = url;
	if (find_usage_error(o)) {
		error_set(err, ERR_USAGE, "%s", find_usage_error(o));
		rc = error_add_hint(err, "for example: %s", tool->example);
	}
	if (rc == 0 && o->shard_id)
		rc = check_shard_id(o->shard_id, err);
	if (rc == 0 && o->state && strcmp(o->state, "-") == 0)
		rc = cli_require_piped_input(tool, err);
	if (rc == 0 && o->timezone)
		rc = zone_select(o->timezone, err);
	if (rc == 0)
		rc = extract_rows(o, err);
	free(url);
	return rc;
}

int main(int argc, char **argv)
{
	struct extract_options o = {.lookback = -1,
				    .jobs = 1,
				    .db.timeout = DB_DEFAULT_TIMEOUT,
				    .db.lock_timeout = DEFAULT_LOCK_TIMEOUT};
	const struct cli_option table[] = {
		CLI_TEXT("table", "[SCHEMA.]NAME", &o.table, "the table or view to read"),
		CLI_FLAG("only", &o.only, "not the rows of tables that inherit from it"),
		CLI_TEXT("query", "SQL", &o.query, "a SELECT to read instead"),
		CLI_TEXT("select", "LIST", &o.select, "these columns or SQL expressions only"),
		CLI_TEXT("where", "SQL", &o.where, "these rows only"),
		CLI_NAMES("exclude", &o.columns.excluded, "leave these columns out"),
		CLI_LIST("mask", "COL=null|hmac", &o.columns.masks, "redact a column's values"),
		CLI_NAMES("key", &o.columns.key, "what identifies a row (the primary key)"),
		CLI_TEXT("source-id", "NAME", &o.shard_id,
			 "add the key column _source_id with this value"),
		CLI_TEXT("cursor", "COL|SQL|xmin", &o.cursor, "a value that each write increases"),
		CLI_TEXT("state", "FILE|-", &o.state, "resume from this saved position"),
		CLI_TEXT("since", "VALUE|DURATION", &o.since, "where to start without a position"),
		CLI_DURATION("lookback", &o.lookback,
			     "how far a cursor may lag its transaction (5m)"),
		CLI_FLAG("settled", &o.settled, "send each row once only, for appending"),
		CLI_INT("max-rows", &o.max_rows, 1, INT_MAX,
			"stop early; with --state, resume there on the next run"),
		CLI_INT("jobs", &o.jobs, 1, 64, "the number of parallel connections (1)"),
		CLI_TEXT("timezone", "ZONE", &o.timezone, "the zone of times that have none"),
		CLI_LIST("type", "COL=TYPE", &o.columns.types, "convert a column"),
		CLI_LIST("rename", "COL=NAME", &o.columns.renames, "give a column another name"),
		CLI_LIST("charset", "COL=CHARSET", &o.columns.charsets,
			 "the actual character set of a MySQL column"),
		CLI_LIST("on-bad-value", "[COL=]null|clamp", &o.columns.on_bad_value,
			 "continue after values that do not fit their type"),
		CLI_FLAG("allow-row-security", &o.db.allow_row_security,
			 "accept that policies hide rows"),
		CLI_DURATION("timeout", &o.db.timeout, "the read timeout for the server (1h)"),
		CLI_DURATION("lock-timeout", &o.db.lock_timeout,
			     "the longest wait for a locked table (30s)"),
		CLI_FLAG("dry-run", &o.dry_run, "show the query and the columns; read no rows"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "db-extract",
		.synopsis = "[URL] --table NAME|--query SQL [OPTION]... >ROWS",
		.summary =
			"Read a PostgreSQL or MySQL table from one snapshot, and write a row stream.",
		.example = "state-get users.state | db-extract postgres://host/shop --table users "
			   "--cursor updated_at --state -",
		.options = table,
		.operand = &o.url,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_command(&tool, &o, &err);

	return stage_exit(&tool, rc, &err);
}
