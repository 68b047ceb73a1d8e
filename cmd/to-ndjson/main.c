/* to-ndjson: turn a row stream into one JSON object per line. */
#include "cli/cli.h"
#include "format/json/ndjson.h"
#include "stream/reader.h"
#include "stream/stage.h"
#include "stream/writer.h"

#include <unistd.h>

/* Small enough for a block and its records to stay in the core's own cache. */
#define BLOCK_SIZE (128 * KIB)

struct to_ndjson_options {
	bool plain, omit_nulls;
};

static int convert_rows(struct reader *in, struct ndjson *converter, struct writer *out,
			struct error *err)
{
	struct lines rows = {0};
	int rc;

	while ((rc = reader_read_lines(in, &rows, BLOCK_SIZE, err)) > 0)
		if ((rc = ndjson_convert(converter, &rows, &out->pending, err)) < 0 ||
		    (rc = writer_count_lines(out, rows.count, err)) < 0)
			break;
	buf_release(&rows.text);
	return rc < 0 ? -1 : writer_finish(out, reader_get_trailer(in), err);
}

static int convert_stream(const struct to_ndjson_options *o, struct error *err)
{
	const struct ndjson_options encoding = {.omit_nulls = o->omit_nulls,
						.inline_json = o->plain};
	struct reader *in = reader_open(STDIN_FILENO, STREAM_ROWS, err);
	struct writer out = {.fd = STDOUT_FILENO};

	if (!in)
		return -1;
	struct ndjson *converter = ndjson_new(reader_get_header(in), &encoding);
	int rc = o->plain ? 0 : writer_begin(&out, reader_get_header(in), STREAM_NDJSON, err);
	if (rc == 0)
		rc = convert_rows(in, converter, &out, err);
	writer_release(&out);
	ndjson_free(converter);
	reader_free(in);
	return rc;
}

int main(int argc, char **argv)
{
	struct to_ndjson_options options = {0};
	const struct cli_option option_table[] = {
		CLI_FLAG("plain", &options.plain,
			 "for other programs: no markers, JSON columns inline"),
		CLI_FLAG("omit-nulls", &options.omit_nulls, "leave out NULL columns"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "to-ndjson",
		.synopsis = "[OPTION]... <ROWS",
		.summary = "Turn a row stream into one JSON object per line.",
		.example = "db-extract \"$DB\" --table users | to-ndjson --plain | jq .",
		.options = option_table,
		.needs_piped_input = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : convert_stream(&options, &err);

	return options.plain ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
