/* lake-put: publish chunks as the files of a table in a directory, S3 or Cloud Storage. */
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "lake/apply_commit.h"
#include "lake/orphan_uploads.h"
#include "null_columns.h"
#include "receipt.h"
#include "stream/stage.h"
#include "upload_files.h"
#include "validate_input.h"

#include <limits.h>
#include <unistd.h>

static void apply_encryption(const struct put_options *o, struct store *store)
{
	if (o->sse != OPTION_UNSET || o->kms_key)
		store_set_encryption(store, o->sse == SSE_AES256 ? "AES256" : "aws:kms",
				     o->kms_key);
}

/* An upload that disappears during a run has most likely been removed by a later run. */
static void explain_missing_upload(struct lake_table *table, const struct lake_request *request,
				   const struct commit_id *commit_id, struct error *err)
{
	struct error cause = {0};

	if (err->kind == ERR_NOT_FOUND && lake_table_read_metadata(table, &cause) == 0 &&
	    lake_commit_check_not_cancelled(&table->metadata, request, commit_id, &cause) < 0)
		*err = cause;
}

static int write_manifest(const struct put_options *options, const char *table_location,
			  const struct lake_commit *commit, struct error *err)
{
	struct store *store = store_open(options->manifest, err);
	int rc = -1;

	if (store) {
		apply_encryption(options, store);
		rc = manifest_write(store, table_location, commit, err);
	}
	store_free(store);
	if (rc < 0)
		return error_wrap(err, "the files are published, but not the manifest '%s'",
				  options->manifest);
	return 0;
}

static int publish_files(const struct put_options *options, const struct chunk_input *input,
			 struct lake_table *table, const struct lake_request *request,
			 struct error *err)
{
	struct staged_files staged = staged_files_create();
	struct lake_commit commit = {0};
	int rc = lake_commit_begin(table, request, &staged, err);

	if (rc == 0 && (rc = upload_files(input, table, request, &staged, err)) < 0)
		explain_missing_upload(table, request, &staged.commit_id, err);
	if (rc == 0)
		rc = lake_commit_publish(&commit, table, request, &staged, err);
	if (rc < 0) {
		/* After a store has stopped answering, more requests would only delay the error. */
		if (staged.file_count && !request->dry_run && !commit.may_be_recorded &&
		    err->kind != ERR_RETRY)
			orphan_uploads_discard_staged(table, &staged);
		error_wrap(err, "cannot write to '%s'", table->location);
	}
	if (rc == 0 && options->manifest && !request->dry_run)
		rc = write_manifest(options, table->location, &commit, err);
	if (rc == 0)
		rc = write_lake_receipt(request, &staged, &commit, table, options->manifest, err);
	lake_commit_release(&commit);
	staged_files_release(&staged);
	return rc;
}

static int put_stream(const struct put_options *options, struct chunk_reader *reader,
		      struct lake_table *table, struct error *err)
{
	/* A shallow copy, whose schema omit_null_columns() may replace. */
	struct header header = *chunk_reader_get_header(reader);
	struct chunk_input input = {.reader = reader, .keep_chunks = options->keep_chunks};
	struct lake_request request;

	if (build_lake_request(&request, options, &header, err) < 0 ||
	    lake_table_open(table, options->url, err) < 0 ||
	    lake_table_select_shard(table, &header, err) < 0 ||
	    (options->manifest && manifest_check_url(options->manifest, table->location, err) < 0))
		return -1;
	request.trailer = chunk_reader_get_trailer(reader);
	apply_encryption(options, table->store);
	interrupt_catch();
	if (lake_table_read_metadata(table, err) < 0 ||
	    (!request.dry_run && lake_apply_last_commit(table, NULL, err) < 0))
		return error_wrap(err, "cannot write to '%s'", table->location);
	apply_adoption(&request, options, table);
	input.omitted_columns = omit_null_columns(&chunk_reader_get_header(reader)->schema,
						  &table->metadata.schema, &header.schema);
	int rc = publish_files(options, &input, table, &request, err);
	if (input.omitted_columns)
		schema_release(&header.schema);
	free(input.omitted_columns);
	return rc;
}

static int check_options(const struct put_options *o, struct error *err)
{
	if ((o->sse != OPTION_UNSET || o->kms_key) && !text_starts_with(o->url, "s3://"))
		return error_set(err, ERR_USAGE, "--sse and --kms-key are only for s3://");
	if (o->kms_key && o->sse == SSE_AES256)
		return error_set(err, ERR_USAGE, "--kms-key and --sse AES256 exclude each other");
	return ownership_validate_request(o->ownership, err);
}

static int run_put(const struct put_options *options, struct error *err)
{
	if (check_options(options, err) < 0)
		return -1;
	struct lake_table table = {.jobs = options->jobs};
	struct chunk_reader *reader = chunk_reader_open(STDIN_FILENO, err);
	int rc = reader ? put_stream(options, reader, &table, err) : -1;

	lake_table_close(&table);
	chunk_reader_free(reader);
	return rc;
}

int main(int argc, char **argv)
{
	struct put_options o = {.mode = OPTION_UNSET,
				.external_files = OPTION_UNSET,
				.sse = OPTION_UNSET,
				.jobs = 8};
	const struct cli_option table[] = {
		CLI_CHOICE("mode", "replace|replace-partitions|append", &o.mode,
			   "write mode (replace; append for a settled diff)"),
		CLI_CHOICE("foreign", "refuse|keep|delete", &o.external_files,
			   "policy for other programs' files in a replace (refuse)"),
		CLI_TEXT("owner", "ID", &o.ownership.owner, OWNER_HELP),
		CLI_FLAG("adopt", &o.ownership.adopt, ADOPT_HELP),
		CLI_TEXT("max-delete", "N|N%", &o.max_delete,
			 "refuse a replace that removes more rows (no limit)"),
		CLI_INT("min-guarded-rows", &o.min_guarded_rows, 0, INT_MAX, MIN_GUARDED_ROWS_HELP),
		CLI_FLAG("allow-empty", &o.allow_empty,
			 "let a stream with no rows replace the table"),
		CLI_FLAG("allow-filtered", &o.allow_filtered,
			 "let a query's or a filter's rows replace the table"),
		CLI_FLAG("allow-repeats", &o.allow_repeats,
			 "append even rows that the table may have"),
		CLI_FLAG("discard-history", &o.discard_history,
			 "let a replace erase appended rows"),
		CLI_FLAG("allow-non-atomic", &o.allow_non_atomic,
			 "replace even if the swap cannot be atomic"),
		CLI_FLAG("keep-chunks", &o.keep_chunks,
			 "replace with a file for each chunk; not atomic"),
		CLI_NAMES("reveal", &o.reveal, REVEAL_HELP),
		CLI_FLAG("trust-input", &o.trust_input, "let input without markers replace files"),
		CLI_TEXT("manifest", "URL", &o.manifest,
			 "list the new files there, for Redshift's COPY"),
		CLI_CHOICE("sse", "AES256|aws:kms", &o.sse, "how S3 encrypts (as the bucket says)"),
		CLI_TEXT("kms-key", "KEY", &o.kms_key, "have S3 encrypt with this KMS key"),
		CLI_INT("jobs", &o.jobs, 1, 16, "requests in flight at once (8)"),
		CLI_FLAG("dry-run", &o.dry_run, "report what would be done; change nothing"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "lake-put",
		.synopsis = "[OPTION]... URL <CHUNKS",
		.summary = "Publish chunks as a table's files in a directory, s3:// or gs://.",
		.example =
			"db-extract \"$DB\" --table users | to-parquet | lake-put s3://lake/users/",
		.operand = &o.url,
		.required_operand = "URL",
		.options = table,
		.needs_piped_input = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_put(&o, &err);

	return stage_exit(&tool, rc, &err);
}
