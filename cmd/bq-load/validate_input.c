#include "base/memory.h"
#include "bigquery/cast.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "bigquery/staging_manifest.h"
#include "bigquery/table.h"
#include "format/parquet/parquet.h"
#include "load.h"
#include "protocol/receipt.h"
#include "replace.h"

#include <strings.h>

/* Staged as NULL, so that an attribute which has gone from the items goes from their rows. */
static json_t *add_absent_fields(const struct load *load, json_t *fields)
{
	json_t *known = load->target.table.fields, *field;
	const json_t *soft_delete = bq_fields_find_soft_delete(known);
	struct bq_field_index streamed = {0};
	size_t i;

	if (!load->header->sparse || load->options->mode != MODE_STAGE)
		return fields;
	bq_field_index_build(&streamed, fields);
	json_array_foreach(known, i, field)
		if (!bq_field_is_reserved(field) && field != soft_delete &&
		    !bq_field_index_find(&streamed, bq_field_get_name(field)))
			json_array_append(fields, field);
	bq_field_index_release(&streamed);
	return fields;
}

/* Records without a begin marker have no columns but those of --schema, or else the target's. */
static json_t *get_input_fields(const struct load *load, struct error *err)
{
	json_t *known = load->bq.settings.schema, *fields, *field;
	size_t i;

	if (load->header->schema.count)
		return add_absent_fields(load, bq_fields_from_stream(&load->header->schema));
	if (!known && !(known = load->target.table.fields)) {
		error_set(err, ERR_USAGE, "the input does not say what its columns are");
		error_add_hint(
			err,
			"give --schema FILE, or put 'from-ndjson | to-ndjson' before gzip-chunk");
		return NULL;
	}
	fields = json_array();
	json_array_foreach(known, i, field)
		if (!bq_field_is_reserved(field))
			json_array_append(fields, field);
	return fields;
}

/* The columns that BigQuery reads from Parquet as another type than the stream's, or NULL. */
static json_t *get_stored_types(const struct schema *schema)
{
	json_t *stored = NULL;

	for (size_t i = 0; i < schema->count; i++) {
		struct type type = schema->columns[i].type;
		const char *read = type.kind == TYPE_DATETIME
					   ? "TIMESTAMP"
					   : bq_type_from_stream(parquet_get_stored_type(type));

		if (strcmp(read, bq_type_from_stream(type)) == 0)
			continue;
		stored = stored ? stored : json_object();
		json_object_set_new(stored, schema->columns[i].name, json_string(read));
	}
	return stored;
}

static int open_batch(struct load *load, struct error *err)
{
	const struct header *header = load->header;
	json_t *fields = get_input_fields(load, err);
	char id[RUN_ID_BUFFER_SIZE];

	if (!fields)
		return -1;
	json_t *columns = json_object();
	schema_to_json(&header->schema, columns);
	run_id_generate(id);
	load->bq.settings.soft_delete = xstrdup_or_null(header->soft_delete);
	struct bq_staging_info staging = {
		.load_id = xstrdup(id),
		.tables = json_array(),
		.settings = bq_settings_to_json(&load->bq.settings),
		.fields = fields,
		.key = json_incref(json_get_member(columns, "key")),
		.redacted = json_incref(header->redacted),
		.omitted = json_incref(header->omitted),
		.renamed = json_incref(header->renamed),
		.scope = xstrdup(scope_get_name(header->scope)),
		.cursor = xstrdup_or_null(header->cursor),
		.timezone = xstrdup_or_null(header->timezone),
		.lag_hint = xstrdup_or_null(header->lag_hint),
		.source_id = xstrdup_or_null(header->source_id),
		.shard_id = xstrdup_or_null(header->shard_id),
		.is_empty = header->empty,
		.lacks_schema = !header->schema.count && !header->empty,
		.stored_types = load->is_parquet ? get_stored_types(&header->schema) : NULL,
		.is_dry_run = load->bq.dry_run,
	};
	struct receipt *receipt = receipt_new(header);
	bq_staging_info_write(&staging, receipt);
	bq_staging_info_release(&staging);
	json_decref(columns);

	int rc = bq_batch_open(&load->batch, receipt, &load->bq.settings, err);
	load->batch.has_row_version = load->options->mode == MODE_STAGE;
	load->batch.replaces = load->options->mode == MODE_REPLACE;
	load->batch.rebuilds = load->options->rebuild;
	load->batch.may_rewrite_schema = (load->options->rebuild || load->options->allow_retype) &&
					 header->schema.count && !header->empty;
	return rc;
}

int load_check_history(const struct write_request *request, const struct bq_table *table,
		       const struct bq_commit_log *commit_log, struct error *err)
{
	if (table->row_count == 0)
		return 0;
	if (bq_commit_log_has_appended_history(commit_log))
		return write_policy_check_history(request,
						  "the row versions that a sync has appended", err);
	const json_t *soft_delete = bq_fields_find_soft_delete(table->fields);
	if (!soft_delete ||
	    write_policy_check_history(request, "any rows that --soft-delete has kept", err) == 0)
		return 0;
	return error_add_hint(err, "to end soft deletes for good, drop column '%s'",
			      bq_field_get_name(soft_delete));
}

static enum write_mode get_write_mode(const struct load *load)
{
	if (load->options->mode == MODE_STAGE)
		return WRITE_MERGE;
	if (load->options->mode == MODE_APPEND)
		return WRITE_APPEND;
	return load->target.name.partition[0] ? WRITE_REPLACE_PARTITIONS : WRITE_REPLACE;
}

static int check_mode(struct load *load, struct error *err)
{
	if (load->target.name.partition[0] && load->options->mode != MODE_REPLACE)
		return error_set(err, ERR_USAGE, "only --mode replace can aim at one partition");
	if (load->target.name.partition[0] &&
	    (load->header->shard_id || load->options->rebuild || load->options->allow_retype))
		return error_set(
			err, ERR_USAGE,
			"--rebuild, --allow-retype and db-extract --source-id need a whole "
			"table, not partition '%s'",
			load->target.name.partition);
	load->request = write_request_from_header(load->header, get_write_mode(load),
						  load->options->permissions);
	/* Input without markers has the columns of --schema. */
	if (bq_batch_has_deletes(&load->batch))
		load->request.content = CONTENT_DELETES;
	if (write_policy_check_stream(&load->request, err) < 0)
		return -1;
	if (load->request.mode == WRITE_MERGE)
		return bq_batch_check_mergeable(&load->batch, err);
	struct bq_commit_log checkpoint =
		bq_commit_log_parse_shard(load->target.table.labels, load->header->shard_id);
	return load_check_history(&load->request, &load->target.table, &checkpoint, err);
}

static int check_partition(const struct bq_target *target, struct error *err)
{
	struct buf test = {0};
	int rc = target->name.partition[0]
			 ? bq_partitioning_add_predicate(&test, target->plan.table, OLD_ROW,
							 target->name.partition, err)
			 : 0;

	buf_release(&test);
	return rc;
}

/* A bare name is in the dataset of `near`. */
static int resolve_auxiliary_table(struct load *load, const char *option, const char *text,
				   const struct bq_table_name *near, struct bq_table_name *name,
				   struct error *err)
{
	const struct bq_table_name *target = &load->target.name;
	char *qualified = strchr(text, '.')
				  ? xstrdup(text)
				  : xasprintf("%s.%s.%s", near->project, near->dataset, text);
	int rc = bq_resolve_name(&load->bq, name, qualified, err);

	free(qualified);
	if (rc == 0 && (name->partition[0] || strcmp(name->text, target->text) == 0))
		return error_set(err, ERR_USAGE,
				 "--%s must name a whole table other than the target", option);
	return rc;
}

static int resolve_staging_dataset(struct load *load, const char *dataset, struct error *err)
{
	const struct bq_table_name *target = &load->target.name;
	char *qualified = strpbrk(dataset, ".:")
				  ? xasprintf("%s.%s", dataset, target->table)
				  : xasprintf("%s.%s.%s", target->project, dataset, target->table);
	int rc = bq_name_parse(&load->staging_base, qualified, err);

	free(qualified);
	if (rc < 0)
		return error_set(err, ERR_USAGE, "--staging-dataset takes [PROJECT.]DATASET");
	/* A new dataset would be open to all the project's viewers. */
	char *location = bq_dataset_locate(&load->bq, &load->staging_base, false, err);
	if (!location)
		return -1;
	if (strcasecmp(location, load->bq.location) != 0) {
		error_set(err, ERR_FAILED, "the target is in %s, but --staging-dataset is in %s",
			  load->bq.location, location);
		rc = error_add_hint(err, "stage the rows in a dataset that is in %s",
				    load->bq.location);
	}
	free(location);
	return rc;
}

static int resolve_auxiliary_tables(struct load *load, struct error *err)
{
	const struct load_options *o = load->options;

	load->staging_base = load->target.name;
	if (o->staging_dataset && resolve_staging_dataset(load, o->staging_dataset, err) < 0)
		return -1;
	if (o->backup)
		return resolve_auxiliary_table(load, "backup", o->backup, &load->target.name,
					       &load->backup, err);
	if (!o->staging_table)
		return 0;
	if (resolve_auxiliary_table(load, "staging-table", o->staging_table, &load->staging_base,
				    &load->named_staging, err) < 0)
		return -1;
	return bq_manifest_check_table_name(&load->bq, &load->named_staging, err);
}

static int check_stream(struct load *load, struct error *err)
{
	const struct load_options *o = load->options;
	/* bq-merge has yet to say which casts it allows. */
	unsigned undecided = o->mode == MODE_STAGE ? CAST_LOSSY | CAST_ZONE : 0;

	if (open_batch(load, err) < 0 || check_mode(load, err) < 0 ||
	    bq_target_plan(&load->bq, &load->target, &load->batch, undecided, err) < 0 ||
	    (load->target.plan.rewrites_schema && replace_plan_fallback(load, err) < 0) ||
	    check_partition(&load->target, err) < 0)
		return -1;
	load->batch.staging.is_copyable =
		(o->mode != MODE_STAGE ||
		 (!o->staging_table &&
		  bq_batch_get_preceding_row_count(&load->batch, &load->bq.settings) > 0)) &&
		bq_schema_plan_can_copy(&load->target.plan, &load->batch);

	return resolve_auxiliary_tables(load, err);
}

int load_validate_input(struct load *load, struct error *err)
{
	load->is_parquet = strcmp(load->header->format, CHUNKS_PARQUET) == 0;
	if (!load->is_parquet && strcmp(load->header->format, CHUNKS_NDJSON_GZIP) != 0) {
		error_set(err, ERR_USAGE, "the chunks are %s, not gzipped NDJSON or Parquet",
			  load->header->format);
		return error_add_hint(err, "make them with 'to-ndjson | gzip-chunk' or to-parquet");
	}
	if (bq_target_open(&load->bq, &load->target, load->options->table, err) < 0)
		return -1;
	return check_stream(load, err) < 0
		       ? error_wrap(err, "cannot load '%s'", load->target.name.text)
		       : 0;
}
