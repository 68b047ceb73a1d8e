#include "register.h"

#include "base/io.h"
#include "base/memory.h"
#include "cli/log.h"
#include "columns.h"
#include "ddl.h"
#include "http/retry.h"
#include "partitions.h"
#include "projection.h"
#include "protocol/marker.h"
#include "sample.h"
#include "scan.h"
#include "store/store.h"
#include "table_definition.h"

#include <unistd.h>

/* The planned table definition, and how it differs from the catalog's. */
struct table_change {
	json_t *table, *added, *retyped;
	bool is_new, is_changed;
};

static int scan_location(struct register_command *command, const json_t *table, struct error *err)
{
	struct dataset *d = &command->d;

	list_release(&d->keys);
	table_get_partition_keys(table, &d->keys);
	d->is_parquet = table_is_parquet(table);
	if (table ? table_check(table, d, err) < 0 : scan_keys(d, &command->bucket, err) < 0)
		return -1;
	return scan_partitions(d, &command->bucket, *command->since ? command->since : NULL, err);
}

/* Completes the dataset with what only S3 can tell. `table` is NULL if there is none yet. */
static int inspect_location(struct register_command *command, const json_t *table,
			    struct error *err)
{
	struct dataset *d = &command->d;

	if (d->is_scanned && !table && !d->has_given_schema)
		return 0; /* table_extend() fails */
	if (d->is_scanned ? scan_location(command, table, err) < 0
			  : table && table_check(table, d, err) < 0)
		return -1;
	if (!d->has_given_schema || (command->options->dialect != DDL_NONE && !d->is_scanned))
		return 0;
	int found = sample_files(d, &command->bucket, err);
	if (found == 0 && d->is_scanned && !table) {
		error_set(err, ERR_FAILED, "there are no %sfiles under '%s' to tell the format by",
			  *command->since ? "recent " : "", d->location);
		return error_add_hint(err,
				      "check the URL, or run this once the first have arrived");
	}
	return found < 0 ? -1 : 0;
}

struct partition_collector {
	const struct dataset *d;
	json_t *partitions;
};

static int collect_partition(void *collector, json_t *partition, struct error *err)
{
	const struct partition_collector *g = collector;
	const char *location = json_get_text(partition, LOCATION_PATH);
	char *directory = dataset_get_relative_directory(g->d, location);
	int rc = directory
			 ? dataset_add_directory(g->d, g->partitions, directory, err)
			 : error_set(err, ERR_FAILED, "projection would hide the partition at '%s'",
				     location ?: "");

	free(directory);
	return rc;
}

/* Our own projection grows to cover every partition. Another's may cover directories that we know
 * nothing of, so it is only checked. */
static int update_projection(struct register_command *command, struct table_change *change,
			     struct error *err)
{
	bool is_enabled = table_has_flag(change->table, PROJECTION_ENABLED);
	bool is_managed = table_has_flag(change->table, PROJECTION_MANAGED);

	if (is_enabled &&
	    projection_check(change->table, &command->d, command->d.partitions, err) == 0)
		return 0;
	if (is_enabled && !is_managed)
		return error_add_hint(err,
				      "change the table's projection settings, and run this again");
	if (!is_managed && !command->options->projection)
		return 0;
	error_clear(err);
	struct partition_collector all = {&command->d, json_copy(command->d.partitions)};
	int rc = change->is_new ? 0
				: glue_list_partitions(&command->glue, false, collect_partition,
						       &all, err);
	if (rc == 0)
		rc = projection_set(change->table, &command->d, all.partitions, err);
	change->is_changed |= !is_managed || json_array_size(all.partitions);
	json_decref(all.partitions);
	return rc;
}

/* Takes what `def->table` is in the catalog, or NULL, to what it should be. */
static int plan_table_change(struct register_command *command, struct table_change *change,
			     struct error *err)
{
	change->is_new = !change->table;
	change->added = json_array();
	change->retyped = json_array();
	if (inspect_location(command, change->table, err) < 0)
		return -1;
	if (change->is_new)
		change->table = table_new(command->table_name, &command->d);
	if (table_extend(change->table, &command->d, command->options->allow_lossy, change->added,
			 change->retyped, err) < 0)
		return -1;
	change->is_changed = json_array_size(change->added) || json_array_size(change->retyped);
	/* Older partitions may have a new column too. */
	if (change->is_changed && !change->is_new && *command->since) {
		*command->since = '\0';
		if (scan_partitions(&command->d, &command->bucket, NULL, err) < 0)
			return -1;
	}
	return update_projection(command, change, err);
}

static void table_change_release(struct table_change *change)
{
	json_decref(change->table);
	json_decref(change->added);
	json_decref(change->retyped);
	*change = (struct table_change){0};
}

static int try_update_table(struct register_command *command, struct table_change *change,
			    struct error *err)
{
	table_change_release(change);
	if (glue_get_table(&command->glue, &change->table, err) < 0)
		return -1;
	/* A sync whose source is still empty has no columns to make a table of. */
	if (!change->table && !command->d.schema.count && command->receipt->row_count == 0)
		return 0;
	if (plan_table_change(command, change, err) < 0)
		return -1;
	if (command->dry_run || !change->is_changed)
		return 0;
	if (change->is_new)
		return glue_create_table(&command->glue, change->table, err);
	return glue_update_table(&command->glue, change->table, err);
}

/* Athena cannot be told to show microseconds, so its users should at least know. */
static void log_timestamp_precision(const struct register_command *command,
				    const struct table_change *change)
{
	const struct dataset *d = &command->d;

	for (size_t i = 0; change->is_new && i < d->schema.count; i++) {
		const struct column *column = &d->schema.columns[i];

		if ((column->type.kind != TYPE_DATETIME && column->type.kind != TYPE_TIMESTAMP) ||
		    json_object_size(d->types))
			continue;
		if (d->is_parquet)
			log_note("Athena shows times such as '%s' to the millisecond; the files "
				 "keep every digit",
				 column->name);
		else
			log_note("times such as '%s' are text, since Athena's timestamp drops "
				 "microseconds; --type makes a new column a timestamp",
				 column->name);
		return;
	}
}

/* A member that from-ndjson renamed is found only if the sample has it. */
static void log_unsampled_columns(const struct dataset *d, const struct table_change *change)
{
	bool should_log = json_array_size(change->added) && json_object_size(d->members);

	for (size_t i = 0; should_log && i < d->schema.count; i++) {
		const struct column *column = &d->schema.columns[i];

		if (json_object_get(d->members, column->name) || column_is_key(d, column))
			continue;
		log_note("the records sampled lack some columns, such as '%s': these are NULL "
			 "unless --schema names them as the records do",
			 column->name);
		return;
	}
}

static void record_result(struct register_command *command, const struct table_change *change,
			  const struct partition_registration *r)
{
	json_object_set_new(
		command->receipt->details, "catalog",
		json_pack("{ss ss ss sb sO sI sI sI}", "database", command->database, "table",
			  command->table_name, "region", command->glue.service.region, "created",
			  change->is_new, "columns_added", change->added, "partitions_added",
			  (json_int_t)r->added, "partitions_updated", (json_int_t)r->updated,
			  "partitions_removed", (json_int_t)r->removed));
	if (json_array_size(change->retyped))
		json_object_set(json_get_member(command->receipt->details, "catalog"),
				"columns_retyped", change->retyped);
	if (!command->dry_run)
		return;
	command->receipt->status = RECEIPT_DRY_RUN;
	log_note("dry run: would %s %s.%s, add %zu columns, and add %zu, update %zu and remove %zu "
		 "partitions",
		 change->is_new ? "create" : "keep", command->database, command->table_name,
		 json_array_size(change->added), r->added, r->updated, r->removed);
}

int register_dataset(struct register_command *command, struct error *err)
{
	struct table_change change = {0};
	struct backoff backoff = {0};
	int rc = glue_open(&command->glue, command->database, command->table_name,
			   command->options->region, err);

	while (rc == 0 && (rc = try_update_table(command, &change, err)) < 0 &&
	       err->kind == ERR_CONFLICT)
		rc = backoff_wait(&backoff, 0, err);
	struct partition_registration r = {
		.glue = &command->glue,
		.bucket = &command->bucket,
		.d = &command->d,
		.table = change.table,
		.is_new = change.is_new,
		.is_partial = *command->since != '\0',
		.dry_run = command->dry_run,
	};
	if (rc == 0 && change.table && (rc = partitions_register(&r, err)) == 0) {
		log_timestamp_precision(command, &change);
		log_unsampled_columns(&command->d, &change);
		record_result(command, &change, &r);
	}
	table_change_release(&change);
	return rc < 0 ? error_wrap(err, "cannot register %s.%s", command->database,
				   command->table_name)
		      : 0;
}

/* COPY takes every object under a prefix, hidden ones too. */
static int check_copy_prefix(struct register_command *command, struct error *err)
{
	if (command->options->dialect != DDL_REDSHIFT || !command->d.is_scanned ||
	    command->d.keys.count)
		return 0;
	char *url = xasprintf("%s_diffsync/_ledger", command->d.location);
	struct store *store = store_open(url, err);
	struct object metadata = {0};
	int found =
		store ? store_get(store, store_get_path(store), MARKER_MAX_BYTES, &metadata, err)
		      : -1;

	object_release(&metadata);
	store_free(store);
	free(url);
	if (found <= 0)
		return found;
	error_set(err, ERR_USAGE,
		  "COPY from the location would load lake-put's table metadata too");
	return error_add_hint(err, "give lake-put --manifest, and this tool its receipt");
}

int register_print_ddl(struct register_command *command, struct error *err)
{
	struct table_change change = {0};
	struct buf sql = {0};
	int rc =
		plan_table_change(command, &change, err) < 0 ? -1 : check_copy_prefix(command, err);
	const struct ddl_request request = {
		.dialect = (enum dialect)command->options->dialect,
		.database = command->database,
		.table = change.table,
		.d = &command->d,
		.iam_role = command->options->iam_role,
		.region = command->options->region,
		.manifest = json_get_text(command->receipt->details, "manifest"),
	};

	if (rc == 0 && (rc = ddl_add_statements(&sql, &request, err)) == 0)
		rc = io_write(STDOUT_FILENO, sql.data, sql.length, "the output", err);
	buf_release(&sql);
	table_change_release(&change);
	return rc;
}
