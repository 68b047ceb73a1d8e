/* from-ndjson: turn JSON records into rows, with a schema inferred from all of them. */
#include "base/io.h"
#include "base/memory.h"
#include "base/spool.h"
#include "base/text.h"
#include "base/workers.h"
#include "base/zone.h"
#include "bigquery/schema_file.h"
#include "cli/cli.h"
#include "format/json/documents.h"
#include "infer_type.h"
#include "render.h"
#include "stream/stage.h"
#include "stream/writer.h"

#include <unistd.h>

#define BLOCK_SIZE (256 * KIB)

struct from_ndjson_options {
	struct column_plan_options plan;
	const char *timezone;
	bool print_schema;
	uint64_t max_temp;
	int jobs;
};

/* In the spool, before each block's tokens. */
struct token_block_header {
	uint64_t length, records, worker_index;
};

struct ndjson_conversion {
	const struct from_ndjson_options *options;
	struct reader *in;
	struct ndjson_worker *workers;
	struct column_plan plan;
	struct spool spool;
	uint64_t blocks, offset;
	struct writer out;
};

struct ndjson_worker {
	struct ndjson_conversion *conversion;
	struct lines block;
	uint64_t sequence;
	struct record_profiler profiler;
	uint16_t *indexes; /* the column of each member of the profile */
	struct token_block_header block_header;
	uint64_t offset;
	struct buf tokens;
	struct row_renderer renderer;
};

static int read_records(void *worker, struct error *err)
{
	struct ndjson_worker *w = worker;

	w->sequence = w->conversion->blocks++;
	return reader_read_lines(w->conversion->in, &w->block, BLOCK_SIZE, err);
}

static int profile_records(void *worker, struct error *err)
{
	struct ndjson_worker *w = worker;
	uint64_t before = w->profiler.records;

	w->tokens.length = 0;
	buf_add(&w->tokens, &w->block_header, sizeof(w->block_header));
	int rc = profiler_tokenize_block(&w->profiler, &w->block, w->sequence, &w->tokens, err);
	w->block_header = (struct token_block_header){w->tokens.length - sizeof(w->block_header),
						      w->profiler.records - before,
						      (uint64_t)(w - w->conversion->workers)};
	memcpy(w->tokens.data, &w->block_header, sizeof(w->block_header));
	return rc;
}

static int spool_tokens(void *worker, struct error *err)
{
	struct ndjson_worker *w = worker;
	struct ndjson_conversion *conversion = w->conversion;

	if (conversion->options->print_schema)
		return 0;
	if (conversion->spool.size + w->tokens.length <= conversion->options->max_temp)
		return spool_write(&conversion->spool, w->tokens.data, w->tokens.length, err);
	error_set(err, ERR_FAILED, "the records need more temporary disk than --max-temp allows");
	return error_add_hint(err, "allow about the size of the input");
}

static int read_block_header(void *worker, struct error *err)
{
	struct ndjson_worker *w = worker;
	struct ndjson_conversion *conversion = w->conversion;

	if (conversion->offset == conversion->spool.size)
		return 0;
	if (spool_read(&conversion->spool, conversion->offset, &w->block_header,
		       sizeof(w->block_header), err) < 0)
		return -1;
	w->offset = conversion->offset + sizeof(w->block_header);
	w->renderer.number = conversion->out.rows + 1;
	conversion->offset = w->offset + w->block_header.length;
	conversion->out.rows += w->block_header.records;
	return 1;
}

static int render_tokens(void *worker, struct error *err)
{
	struct ndjson_worker *w = worker;

	w->tokens.length = w->block.text.length = 0;
	char *tokens = buf_reserve(&w->tokens, w->block_header.length);
	if (spool_read(&w->conversion->spool, w->offset, tokens, w->block_header.length, err) < 0)
		return -1;
	w->renderer.at = tokens;
	w->renderer.end = tokens + w->block_header.length;
	w->renderer.indexes = w->conversion->workers[w->block_header.worker_index].indexes;
	return render_rows(&w->renderer, &w->block.text, err);
}

static int deliver_rows(void *worker, struct error *err)
{
	struct ndjson_worker *w = worker;
	struct buf *rows = &w->block.text;

	while (rows->length) {
		if (io_write(STDOUT_FILENO, rows->data, rows->length, "the output", err) < 0)
			return -1;
		rows->length = 0;
		if (render_rows(&w->renderer, rows, err) < 0)
			return -1;
	}
	return 0;
}

static int infer_schema(struct ndjson_conversion *conversion, struct error *err)
{
	static const struct worker_steps steps = {read_records, profile_records, spool_tokens};
	size_t count = (size_t)conversion->options->jobs;
	struct record_profiler **profilers = xcalloc(count, sizeof(struct record_profiler *));

	for (size_t i = 0; i < count; i++) {
		conversion->workers[i].conversion = conversion;
		profilers[i] = &conversion->workers[i].profiler;
		profilers[i]->detects_base64 = reader_get_header(conversion->in)->format != NULL;
	}
	int rc = workers_run(&steps, conversion->workers, sizeof(struct ndjson_worker), count, err);
	if (rc == 0)
		rc = column_plan_finish(&conversion->plan, &conversion->options->plan, profilers,
					count, reader_get_trailer(conversion->in)->counters, err);
	free(profilers);
	return rc;
}

static int write_rows(struct ndjson_conversion *conversion, struct error *err)
{
	static const struct worker_steps steps = {read_block_header, render_tokens, deliver_rows};
	struct header header =
		*reader_get_header(conversion->in); /* borrows all that it points to */
	size_t count = (size_t)conversion->options->jobs;

	header.schema = conversion->plan.schema;
	header.format = NULL;
	header.empty = conversion->plan.is_empty;
	header.sparse |= schema_find(&header.schema, SEQUENCE_COLUMN) >= 0;
	if (header.scope == SCOPE_FULL && schema_find(&header.schema, DELETED_COLUMN) >= 0)
		header.scope = SCOPE_CHANGES;
	/* Of several copies of a key, bq-merge takes the one with the highest cursor. */
	if (!header.cursor && schema_find(&header.schema, SEQUENCE_COLUMN) >= 0)
		header.cursor = SEQUENCE_COLUMN;
	for (struct ndjson_worker *w = conversion->workers; w < conversion->workers + count; w++) {
		w->renderer.plan = &conversion->plan;
		w->renderer.converter.has_zone = header.timezone != NULL;
		w->indexes = xcalloc(w->profiler.count + 1, sizeof(*w->indexes));
		for (size_t i = 0; i < w->profiler.count; i++)
			w->indexes[i] = (uint16_t)column_plan_find_index(
				&conversion->plan, w->profiler.members[i]->name);
	}
	if (writer_begin(&conversion->out, &header, STREAM_ROWS, err) < 0 ||
	    workers_run(&steps, conversion->workers, sizeof(struct ndjson_worker), count, err) < 0)
		return -1;
	return writer_finish(&conversion->out, reader_get_trailer(conversion->in), err);
}

static int convert_records(struct ndjson_conversion *conversion, struct error *err)
{
	const struct from_ndjson_options *options = conversion->options;

	if (!(conversion->in = reader_open(STDIN_FILENO, STREAM_NDJSON, err)))
		return -1;
	struct header *header = reader_get_header(conversion->in);
	if (header->format && text_starts_with(header->format, FORMAT_TYPED)) {
		error_set(err, ERR_USAGE, "the input is DynamoDB's typed JSON");
		return error_add_hint(err, "put 'ddb-to-json' before this tool");
	}
	if (options->timezone) {
		free(header->timezone);
		header->timezone = xstrdup(options->timezone);
	}
	if (reader_get_records(conversion->in))
		reader_get_records(conversion->in)->skips_validation = true;
	if ((header->timezone && zone_select(header->timezone, err) < 0) ||
	    column_plan_init(&conversion->plan, &options->plan, header, err) < 0 ||
	    infer_schema(conversion, err) < 0)
		return -1;
	if (!options->print_schema)
		return write_rows(conversion, err);
	column_plan_describe_mixed_columns(&conversion->plan);
	return schema_print(&conversion->plan.schema, err);
}

static int run_conversion(const struct from_ndjson_options *options, struct error *err)
{
	struct ndjson_conversion conversion = {
		.out.fd = STDOUT_FILENO,
		.options = options,
		.workers = xcalloc((size_t)options->jobs, sizeof(struct ndjson_worker))};
	int rc = convert_records(&conversion, err);

	for (struct ndjson_worker *w = conversion.workers; w < conversion.workers + options->jobs;
	     w++) {
		buf_release(&w->block.text);
		buf_release(&w->tokens);
		profiler_release(&w->profiler);
		renderer_release(&w->renderer);
		free(w->indexes);
	}
	free(conversion.workers);
	column_plan_release(&conversion.plan);
	spool_release(&conversion.spool);
	reader_free(conversion.in);
	return rc;
}

int main(int argc, char **argv)
{
	struct from_ndjson_options options = {.max_temp = UINT64_MAX,
					      .jobs = (int)get_cpu_count(16)};
	const struct cli_option table[] = {
		CLI_NAMES("key", &options.plan.key, "the columns that identify a row"),
		CLI_TEXT("schema", "FILE", &options.plan.schema_file,
			 "columns and types to keep, in bq's JSON format"),
		CLI_FLAG("print-schema", &options.print_schema,
			 "write that format instead of rows"),
		CLI_LIST("type", "COL=TYPE", &options.plan.types, "give a column this type"),
		CLI_LIST("rename", "NAME=COL", &options.plan.renames, "give a column another name"),
		CLI_TEXT("timezone", "ZONE", &options.timezone, "the zone of times that have none"),
		CLI_INT("jobs", &options.jobs, 1, 256, "threads (one for each CPU, up to 16)"),
		CLI_SIZE("max-temp", &options.max_temp,
			 "maximum temporary disk space (the input's size)"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "from-ndjson",
		.synopsis = "[OPTION]... <NDJSON >ROWS",
		.summary = "Turn JSON records into rows, with a schema inferred from all of them.",
		.example = "from-ndjson --key id <users.json | to-parquet >users.tar",
		.options = table,
		.needs_piped_input = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_conversion(&options, &err);

	return options.print_schema ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
