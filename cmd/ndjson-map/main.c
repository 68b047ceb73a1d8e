/* ndjson-map: run the user's filter over the records, and end the stream only if it succeeds. */
#include "base/io.h"
#include "base/workers.h"
#include "child.h"
#include "cli/cli.h"
#include "rounding.h"
#include "stream/reader.h"
#include "stream/stage.h"
#include "stream/writer.h"

#include <stdatomic.h>
#include <unistd.h>

#define BLOCK_SIZE (128 * KIB)

struct map_options {
	char **command;
	bool is_full_scope, allow_lossy;
};

/* Feeds the filter from a thread of its own, so that neither pipe can stall the other. */
struct feeder {
	pthread_t thread;
	struct reader *in;
	struct child child;
	struct lines block;
	struct rounding rounding;
	atomic_bool failed;
	struct error err;
};

static void *feed_child(void *feeder)
{
	struct feeder *f = feeder;
	const struct buf *text = &f->block.text;
	int rc;

	while ((rc = reader_read_lines(f->in, &f->block, BLOCK_SIZE, &f->err)) > 0) {
		rounding_note_input(&f->rounding, text->data, text->length);
		if ((rc = io_write(f->child.input, text->data, text->length, "a pipe", &f->err)) <
		    0)
			break;
	}
	f->failed = rc < 0;
	close(f->child.input);
	return NULL;
}

static int forward_records(struct feeder *f, struct records *records, bool is_last,
			   struct writer *out, struct error *err)
{
	struct buf *text = &out->pending;
	size_t count = 0, start = text->length;

	if (records_split(records, is_last, text, &count, err) == 0) {
		rounding_note_output(&f->rounding, buf_get_text(text) + start,
				     text->length - start);
		return writer_count_lines(out, count, err);
	}
	error_set(err, ERR_FAILED, "the output of '%s': %s", f->child.name, err->message);
	return error_add_hint(err, "a filter must write JSON objects, in UTF-8");
}

static int collect_output(struct feeder *f, struct writer *out, struct error *err)
{
	struct child *child = &f->child;
	struct records records = {0};
	ssize_t got;
	int rc;

	while ((got = io_read(child->output, buf_reserve(&records.raw, BLOCK_SIZE), BLOCK_SIZE,
			      "a pipe", err)) > 0) {
		records.raw.length += (size_t)got;
		if (forward_records(f, &records, false, out, err) < 0)
			break;
	}
	if (got != 0) {
		child_kill(child);
		rc = -1;
	} else if ((rc = child_wait(child, err)) == 0) {
		rc = forward_records(f, &records, true, out, err);
	}
	records_release(&records);
	if (rc < 0 || rounding_check(&f->rounding, child->name, err) < 0)
		return -1;
	return child_check_all_read(child, err);
}

static int finish_stream(struct writer *out, struct trailer *trailer, struct error *err)
{
	if (!trailer->counters)
		trailer->counters = json_object();
	/* Several filters in a row count as one. */
	json_object_update_missing_new(trailer->counters,
				       json_pack("{sI}", "records_in", (json_int_t)trailer->rows));
	json_object_set_new(trailer->counters, "records_out", json_integer((json_int_t)out->rows));
	return writer_finish(out, trailer, err);
}

static int filter_stream(const struct map_options *options, struct writer *out, struct error *err)
{
	/* After a failure its thread may wait on the input for ever, so both outlive this call. */
	static struct feeder f;

	f.rounding.is_allowed = options->allow_lossy;
	if (!(f.in = reader_open(STDIN_FILENO, STREAM_NDJSON, err)))
		return -1;
	struct header *header = reader_get_header(f.in);
	if (header->scope == SCOPE_KEYS)
		return error_set(
			err, ERR_USAGE,
			"a stream of keys cannot be filtered: a dropped key would be deleted");
	if (header->scope == SCOPE_FULL && !options->is_full_scope)
		header->scope = SCOPE_FILTERED;
	/* The filter may give a value to a column that had none. */
	schema_reset_null_inference(&header->schema);
	if (writer_begin(out, header, STREAM_NDJSON, err) < 0 ||
	    child_start(&f.child, options->command, err) < 0 ||
	    thread_start(&f.thread, feed_child, &f, err) < 0)
		return -1;
	int rc = collect_output(&f, out, err);
	if (rc == 0)
		pthread_join(f.thread, NULL);
	if (f.failed) {
		*err = f.err;
		return -1;
	}
	return rc < 0 ? -1 : finish_stream(out, reader_get_trailer(f.in), err);
}

static int run_map(const struct map_options *options, struct error *err)
{
	struct writer out = {.fd = STDOUT_FILENO};
	int rc = filter_stream(options, &out, err);

	writer_release(&out);
	return rc;
}

int main(int argc, char **argv)
{
	struct map_options options = {0};
	const struct cli_option table[] = {
		CLI_FLAG("whole", &options.is_full_scope,
			 "the output is all that the target should hold"),
		CLI_FLAG("allow-lossy", &options.allow_lossy, "let the filter round wide numbers"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "ndjson-map",
		.synopsis = "[OPTION]... -- COMMAND [ARGUMENT]... <NDJSON",
		.summary =
			"Run a filter over the records of a stream. If it fails, so does the stream.",
		.example = "ddb-scan users | ddb-to-json | ndjson-map -- jq -c 'select(.active)'",
		.options = table,
		.command = &options.command,
		.needs_piped_input = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_map(&options, &err);

	return stage_exit(&tool, rc, &err);
}
