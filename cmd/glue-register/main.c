/* glue-register: make files on S3 a table in the Glue Data Catalog. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/zone.h"
#include "bigquery/schema_file.h"
#include "cli/cli.h"
#include "ddl.h"
#include "format/partition/partition.h"
#include "protocol/column_name.h"
#include "protocol/receipt.h"
#include "register.h"
#include "stream/stage.h"

#include <unistd.h>

#define MAX_NAME_LENGTH 255

static int parse_table_name(struct register_command *command, const char *name, struct error *err)
{
	command->database = column_name_fold(name);
	char *dot = strchr(command->database, '.');

	if (!dot || dot == command->database || !dot[1] || strchr(dot + 1, '.') ||
	    dot - command->database > MAX_NAME_LENGTH || strlen(dot + 1) > MAX_NAME_LENGTH ||
	    strpbrk(name, "/\r\n") || !text_is_utf8(name)) {
		error_set(err, ERR_USAGE, "'%s' is not the name of a table", name);
		return error_add_hint(err, "write DATABASE.TABLE, each of up to %d bytes",
				      MAX_NAME_LENGTH);
	}
	*dot = '\0';
	command->table_name = dot + 1;
	return 0;
}

static int parse_since(struct register_command *command, const struct glue_register_options *o,
		       struct error *err)
{
	bool is_instant = true;
	int64_t time;

	if (o->timezone && zone_select(o->timezone, err) < 0)
		return -1;
	if (parse_duration(o->since, &time)) {
		time = time_get_now() - time;
	} else if (!parse_time(o->since, strlen(o->since), &time, &is_instant)) {
		error_set(err, ERR_USAGE, "--since: '%s' is no time or duration", o->since);
		return error_add_hint(err, "write it like 2024-01-31, '2024-01-31 05:00' or 3h");
	}
	format_time_digits(command->since, is_instant ? zone_get_earliest_local(time) : time);
	return 0;
}

static int parse_type_option(struct dataset *d, const char *pair, struct error *err)
{
	char *name = NULL;
	const char *text = cli_split_pair("type", pair, &name, err);
	bool is_known = false;
	struct type type;
	int rc = -1;

	if (!text)
		return -1;
	for (size_t i = 0; i < d->schema.count; i++)
		is_known |= column_names_are_equal(d->schema.columns[i].name, name);
	char *folded = column_name_fold(name);
	if (!is_known)
		error_set(err, ERR_USAGE, "--type: there is no column '%s'", name);
	else if (!type_parse(text, &type))
		error_set(err, ERR_USAGE, "--type: '%s' is not among " TYPE_NAMES, text);
	else if (d->is_parquet)
		error_set(err, ERR_USAGE,
			  "--type: Parquet holds its own types, which db-extract sets");
	else
		rc = json_object_set_new(d->types, folded, json_string(text));
	free(folded);
	free(name);
	return rc;
}

static int apply_column_options(struct dataset *d, const struct glue_register_options *o,
				struct error *err)
{
	if (o->schema && d->is_parquet)
		return error_set(err, ERR_USAGE,
				 "--schema: the receipt has the files' own columns");
	if (o->schema) {
		schema_release(&d->schema);
		d->has_given_schema = true;
		if (schema_read_file(&d->schema, o->schema, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < o->types.count; i++)
		if (parse_type_option(d, o->types.items[i], err) < 0)
			return -1;
	return 0;
}

static int begin_scan(struct register_command *command, const struct glue_register_options *o,
		      struct error *err)
{
	struct header header = {0};

	header_start_run(&header);
	header.snapshot = header.started;
	command->receipt = receipt_new(&header);
	command->receipt->row_count = -1;
	command->receipt->status = RECEIPT_COMMITTED;
	command->receipt->source = xstrdup(o->scan);
	command->d.is_scanned = true;
	if (o->since && parse_since(command, o, err) < 0)
		return -1;
	return dataset_init(&command->d, o->scan, err);
}

static int read_receipt(struct register_command *command, const struct cli_tool *tool,
			struct error *err)
{
	if (cli_require_piped_input(tool, err) < 0 ||
	    !(command->receipt = receipt_read(STDIN_FILENO, err)) ||
	    dataset_from_receipt(&command->d, command->receipt, err) < 0)
		return -1;
	if (command->receipt->status == RECEIPT_DRY_RUN)
		command->dry_run = true;
	else if (command->receipt->status != RECEIPT_COMMITTED)
		return error_set(err, ERR_FAILED, "the receipt does not say that a run committed");
	return 0;
}

/* COPY alone takes the values from the files. */
static int check_null_keys(const struct register_command *command, struct error *err)
{
	const struct glue_register_options *o = command->options;

	if (!json_get_member(command->receipt->counters, COUNTER_NULL_KEYS) || o->allow_lossy ||
	    o->dialect == DDL_REDSHIFT)
		return 0;
	error_set(err, ERR_FAILED,
		  "the files hold empty strings in a partition key's column, which queries would "
		  "show as NULL");
	return error_add_hint(err, "name the key otherwise, as in --partition-by c=country, which "
				   "keeps the column; or give --allow-lossy");
}

static int check_options(const struct glue_register_options *o, struct error *err)
{
	if (o->since && !o->scan)
		return error_set(err, ERR_USAGE, "--since needs --scan");
	if (o->timezone && !o->since)
		return error_set(err, ERR_USAGE, "--timezone needs --since");
	if (o->iam_role && o->dialect < DDL_SPECTRUM)
		return error_set(err, ERR_USAGE,
				 "--iam-role needs --print-ddl spectrum or redshift");
	if (o->region && o->dialect != DDL_NONE && o->dialect != DDL_SPECTRUM)
		return error_set(err, ERR_USAGE,
				 "--region: only Spectrum's SQL names a region; leave it out");
	if (o->projection && o->dialect >= DDL_SPECTRUM)
		return error_set(err, ERR_USAGE, "--projection is for Athena; Redshift ignores it");
	return 0;
}

static int run_command(struct register_command *command, const struct cli_tool *tool,
		       struct error *err)
{
	const struct glue_register_options *o = command->options;

	command->dry_run = o->dry_run;
	if (check_options(o, err) < 0 || parse_table_name(command, o->name, err) < 0 ||
	    (o->scan ? begin_scan(command, o, err) : read_receipt(command, tool, err)) < 0 ||
	    check_null_keys(command, err) < 0 || apply_column_options(&command->d, o, err) < 0)
		return -1;
	command->bucket.location = command->d.location;
	if (o->dialect != DDL_NONE)
		return register_print_ddl(command, err);
	return register_dataset(command, err) < 0
		       ? -1
		       : receipt_write(STDOUT_FILENO, command->receipt, err);
}

int main(int argc, char **argv)
{
	struct glue_register_options o = {.dialect = DDL_NONE};
	const struct cli_option table[] = {
		CLI_TEXT("scan", "URL", &o.scan, "read no receipt; find the partitions under URL"),
		CLI_TEXT("since", "TIME|DURATION", &o.since,
			 "scan only the directories from then on"),
		CLI_TEXT("timezone", "ZONE", &o.timezone, "of the directories' names (UTC)"),
		CLI_TEXT("schema", "FILE", &o.schema, "the columns, in bq's schema format"),
		CLI_LIST("type", "COL=TYPE", &o.types, "the type of a new column of JSON files"),
		CLI_FLAG("allow-lossy", &o.allow_lossy,
			 "accept narrower types, and '' as NULL in a key"),
		CLI_FLAG("projection", &o.projection, "use Athena's partition projection"),
		CLI_TEXT("region", "REGION", &o.region, "of the catalog (AWS_REGION)"),
		CLI_CHOICE("print-ddl", DIALECTS, &o.dialect, "print SQL; leave Glue alone"),
		CLI_TEXT("iam-role", "ARN", &o.iam_role, "for Redshift's SQL (its default role)"),
		CLI_FLAG("dry-run", &o.dry_run, "say what would be registered; change nothing"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "glue-register",
		.synopsis = "[OPTION]... DATABASE.TABLE <RECEIPT",
		.summary = "Create or extend a Glue table for files on S3, and add its partitions.",
		.example =
			"... | to-parquet | lake-put s3://lake/stats/ | glue-register analytics.stats",
		.options = table,
		.operand = &o.name,
		.required_operand = "DATABASE.TABLE",
	};
	struct register_command command = {.options = &o};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_command(&command, &tool, &err);

	glue_release(&command.glue);
	bucket_release(&command.bucket);
	dataset_release(&command.d);
	receipt_free(command.receipt);
	free(command.database);
	return o.dialect != DDL_NONE ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
