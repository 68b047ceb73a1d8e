#include "format/chunker.h"

#include "base/memory.h"
#include "base/workers.h"
#include "format/json/documents.h"
#include "format/partition/partition.h"
#include "format/partition/sort.h"
#include "format/row_digests.h"

#define MIN_FILE_SIZE KIB
#define MAX_FILE_SIZE (3 * GIB) /* BigQuery takes a gzip file of up to 4 GB */

struct chunker {
	const struct chunk_format *format;
	const struct chunker_options *options;
	struct reader *in;
	struct sorter *sorter; /* NULL without partitions */
	struct digests *digests;
	size_t block_size;
	struct chunk_file file;
	void *writer;
};

struct chunker_worker {
	struct chunker *chunker;
	struct partition_block block;
	void *encoder;
};

static int read_block(void *worker, struct error *err)
{
	struct chunker_worker *w = worker;
	struct chunker *c = w->chunker;

	if (c->sorter)
		return sorter_read_block(c->sorter, &w->block, err);
	int got = reader_read_lines(c->in, &w->block.lines, c->block_size, err);
	if (got > 0)
		digests_add(c->digests, &w->block.lines);
	return got;
}

static int encode_block(void *worker, struct error *err)
{
	struct chunker_worker *w = worker;
	const struct chunker *c = w->chunker;

	if (!w->encoder)
		w->encoder = c->format->encoder_new(reader_get_header(c->in), c->options->level);
	return c->format->encode(w->encoder, &w->block.lines, err);
}

static int write_block(void *worker, struct error *err)
{
	struct chunker_worker *w = worker;
	struct chunker *c = w->chunker;

	if (strcmp(c->file.directory, w->block.directory) != 0) {
		if (c->format->flush(c->writer, err) < 0)
			return -1;
		memcpy(c->file.directory, w->block.directory, sizeof(c->file.directory));
	}
	return c->format->write(c->writer, w->encoder, err);
}

static int write_files(struct chunker *c, struct error *err)
{
	static const struct worker_steps steps = {read_block, encode_block, write_block};
	size_t count = (size_t)c->options->jobs;
	struct chunker_worker *workers = xcalloc(count, sizeof(*workers));

	c->writer = c->format->writer_new(reader_get_header(c->in), &c->file);
	for (size_t i = 0; i < count; i++)
		workers[i].chunker = c;
	int rc = workers_run(&steps, workers, sizeof(*workers), count, err);
	if (rc == 0)
		rc = c->format->flush(c->writer, err);
	for (size_t i = 0; i < count; i++) {
		if (workers[i].encoder)
			c->format->encoder_free(workers[i].encoder);
		buf_release(&workers[i].block.lines.text);
	}
	free(workers);
	c->format->writer_free(c->writer);
	return rc;
}

static int convert_stream(struct chunker *c, struct error *err)
{
	const struct chunker_options *o = c->options;
	struct header *header = reader_get_header(c->in);

	if (documents_reject_format(header->format, err) < 0)
		return -1;
	free(header->format);
	header->format = xstrdup(c->format->name);
	if (partition_keys_add(header, &o->partition_by, o->timezone, err) < 0)
		return -1;
	/* The file in progress and the spilled rows share the disk. */
	c->file.max_size = MIN(o->size, o->partition_by.count ? o->max_temp / 2 : o->max_temp);
	/* Half, so that a block which does not compress still fits a file. */
	c->block_size = (size_t)MIN(c->format->block_size(&header->schema), c->file.max_size / 2);
	c->digests = digests_new(header, c->format->input);
	if (o->partition_by.count)
		c->sorter = sorter_new(c->in, c->digests, c->format->input, c->block_size,
				       o->max_temp - c->file.max_size);
	if (chunk_writer_begin(c->file.out, header, err) < 0 || write_files(c, err) < 0)
		return -1;
	struct trailer *trailer = reader_get_trailer(c->in);
	json_decref(trailer->digests);
	trailer->digests = digests_to_json(c->digests);
	return chunk_writer_finish(c->file.out, trailer, err);
}

int chunker_run(const struct chunk_format *format, const struct chunker_options *options,
		int input_fd, int output_fd, struct error *err)
{
	struct chunk_writer out = {.fd = output_fd};
	struct chunker c = {.format = format,
			    .options = options,
			    .file = {.out = &out, .extension = chunks_get_extension(format->name)}};

	if (MIN(options->size, options->max_temp) < MIN_FILE_SIZE || options->size > MAX_FILE_SIZE)
		return error_set(err, ERR_USAGE,
				 "--size takes 1K to 3G, and --max-temp 1K or more");
	if (options->timezone && options->partition_by.count == 0)
		return error_set(err, ERR_USAGE, "--timezone applies only to --partition-by here");
	if (!(c.in = reader_open(input_fd, format->input, err)))
		return -1;
	int rc = convert_stream(&c, err);
	chunk_file_release(&c.file);
	sorter_free(c.sorter);
	digests_free(c.digests);
	reader_free(c.in);
	return rc;
}
