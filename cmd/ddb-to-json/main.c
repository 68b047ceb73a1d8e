/* ddb-to-json: turn DynamoDB's typed JSON into plain JSON. */
#include "base/io.h"
#include "base/memory.h"
#include "base/workers.h"
#include "cli/cli.h"
#include "format/json/documents.h"
#include "input_format.h"
#include "stream/stage.h"
#include "stream/writer.h"

#include <unistd.h>

#define BLOCK_SIZE (256 * KIB)

struct item_conversion {
	int input_format, jobs;
	bool markers;
	struct reader *in;
	struct lines first; /* read ahead for its layout; the first worker takes it */
	struct writer out;
};

struct item_worker {
	struct item_conversion *conversion;
	struct item_decoder decoder;
	struct lines block;
	struct buf output;
	size_t count;
};

static int read_block(void *worker, struct error *err)
{
	struct item_worker *w = worker;

	if (!w->conversion->first.text.length)
		return reader_read_lines(w->conversion->in, &w->block, BLOCK_SIZE, err);
	w->block = w->conversion->first;
	w->conversion->first = (struct lines){0};
	return 1;
}

static int convert_block(void *worker, struct error *err)
{
	struct item_worker *w = worker;

	w->output.length = w->count = 0;
	return input_format_convert_block(&w->decoder,
					  (enum input_format)w->conversion->input_format, &w->block,
					  &w->output, &w->count, err);
}

static int deliver_block(void *worker, struct error *err)
{
	struct item_worker *w = worker;

	w->conversion->out.rows += w->count;
	return io_write(w->conversion->out.fd, w->output.data, w->output.length, "the output", err);
}

static int convert_blocks(struct item_conversion *conversion, struct error *err)
{
	static const struct worker_steps steps = {read_block, convert_block, deliver_block};
	struct item_worker *workers = xcalloc((size_t)conversion->jobs, sizeof(*workers));
	json_t **counters = &reader_get_trailer(conversion->in)->counters, *count;
	const char *name;

	for (int i = 0; i < conversion->jobs; i++) {
		workers[i].conversion = conversion;
		workers[i].decoder.binary_counters = conversion->markers ? json_object() : NULL;
	}
	int rc = workers_run(&steps, workers, sizeof(*workers), (size_t)conversion->jobs, err);
	for (struct item_worker *w = workers; w < workers + conversion->jobs; w++) {
		json_object_foreach(w->decoder.binary_counters, name, count) {
			*counters = *counters ? *counters : json_object();
			counter_add(*counters, name, json_integer_value(count));
		}
		decoder_release(&w->decoder);
		buf_release(&w->block.text);
		buf_release(&w->output);
	}
	free(workers);
	return rc;
}

/* Reads up to the first record, which determines the input format and what the begin marker says.
 */
static int detect_input_format(struct item_conversion *conversion, struct header *header,
			       struct error *err)
{
	const struct records *records = reader_get_records(conversion->in);
	enum input_format input_format = conversion->input_format
						 ? (enum input_format)conversion->input_format
						 : input_format_from_header(header->format);
	int read_status;

	while ((read_status = reader_read_lines(conversion->in, &conversion->first, BLOCK_SIZE,
						err)) > 0) {
		struct json_scan s = lines_start_scan(&conversion->first);

		if (records_skip_separators(&s, conversion->first.text.data) < s.end)
			break;
	}
	if (!input_format && records && records->wrapper)
		input_format = strcmp(records->wrapper, "Items") == 0 ? INPUT_ITEMS : INPUT_STREAMS;
	if (read_status < 0)
		return -1;
	if (read_status && !input_format)
		input_format = input_format_detect(&conversion->first);
	conversion->input_format = (int)input_format;
	if (input_format == INPUT_INCREMENTAL || input_format == INPUT_STREAMS) {
		header->scope = SCOPE_CHANGES;
		if (read_status && header->schema.count == 0)
			input_format_find_key(&conversion->first, input_format, &header->schema);
	}
	header->sparse = true;
	free(header->format);
	header->format = xstrdup(FORMAT_DOCUMENTS);
	return 0;
}

/* Only the last page of `aws dynamodb scan` has no token for the next. */
static int reject_partial_dump(struct records *records, struct error *err)
{
	static const char *const names[] = {"LastEvaluatedKey", "NextToken"};
	struct json_span tokens[ARRAY_LENGTH(names)];

	if (!records || !records->wrapper)
		return 0;
	if (json_find_members(buf_get_text(&records->envelope), records->envelope.length, names,
			      ARRAY_LENGTH(names), tokens, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (!tokens[i].text || *tokens[i].text == 'n')
			continue;
		error_set(err, ERR_TRUNCATED, "the dump is partial: the last page has a %s",
			  names[i]);
		return error_add_hint(err,
				      "scan again without --max-items, --limit or --no-paginate, "
				      "or use ddb-scan");
	}
	return 0;
}

static int run_conversion(struct item_conversion *conversion, struct error *err)
{
	static const char *const wrappers[] = {"Items", "Records", NULL};

	if (!(conversion->in = reader_open(STDIN_FILENO, STREAM_NDJSON, err)))
		return -1;
	struct header *header = reader_get_header(conversion->in);
	struct records *records = reader_get_records(conversion->in);
	if (records) {
		records->skips_validation = records->accepts_hive_format = true;
		records->wrappers = wrappers;
	}
	conversion->markers |= !records;
	io_enlarge_pipe(STDOUT_FILENO);
	if (detect_input_format(conversion, header, err) < 0 ||
	    (conversion->markers &&
	     writer_begin(&conversion->out, header, STREAM_NDJSON, err) < 0) ||
	    convert_blocks(conversion, err) < 0 || reject_partial_dump(records, err) < 0)
		return -1;
	return writer_finish(&conversion->out, reader_get_trailer(conversion->in), err);
}

int main(int argc, char **argv)
{
	struct item_conversion conversion = {.out.fd = STDOUT_FILENO,
					     .jobs = (int)get_cpu_count(8)};
	const struct cli_option table[] = {
		CLI_CHOICE("layout", INPUT_FORMAT_NAMES, &conversion.input_format,
			   "how the items are wrapped (auto)"),
		CLI_FLAG("markers", &conversion.markers,
			 "write markers even if the input has none"),
		CLI_INT("jobs", &conversion.jobs, 1, 256, "threads (one for each CPU, up to 8)"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "ddb-to-json",
		.synopsis = "[OPTION]... <NDJSON",
		.summary = "Turn DynamoDB's typed JSON into plain JSON, one item a line.",
		.example = "gzip -dc data/*.json.gz | ddb-to-json | jq .",
		.options = table,
		.needs_piped_input = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_conversion(&conversion, &err);

	buf_release(&conversion.first.text);
	/* Unframed output that has begun gets an abort marker too, or it would appear complete. */
	bool is_silent = conversion.in && !conversion.markers && conversion.out.rows == 0 &&
			 err.kind != ERR_UPSTREAM;
	reader_free(conversion.in);
	return is_silent ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
