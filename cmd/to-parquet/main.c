/* to-parquet: turn a row stream into Parquet files, and write them as a tar archive. */
#include "base/workers.h"
#include "format/chunker.h"
#include "format/parquet/parquet.h"
#include "stream/stage.h"

#include <unistd.h>

static void *block_new(const struct header *header, int level)
{
	return parquet_block_new(header, level);
}

static int encode_block(void *block, const struct lines *rows, struct error *err)
{
	return parquet_block_encode(block, rows, err);
}

static void block_free(void *block)
{
	parquet_block_free(block);
}

static void *writer_new(const struct header *header, struct chunk_file *file)
{
	return parquet_writer_new(&header->schema, file);
}

static int write_block(void *writer, void *block, struct error *err)
{
	return parquet_writer_add(writer, block, err);
}

static int flush_file(void *writer, struct error *err)
{
	return parquet_writer_flush(writer, err);
}

static void writer_free(void *writer)
{
	parquet_writer_free(writer);
}

static const struct chunk_format parquet_format = {
	.name = CHUNKS_PARQUET,
	.input = STREAM_ROWS,
	.block_size = parquet_choose_block_size,
	.encoder_new = block_new,
	.encode = encode_block,
	.encoder_free = block_free,
	.writer_new = writer_new,
	.write = write_block,
	.flush = flush_file,
	.writer_free = writer_free,
};

int main(int argc, char **argv)
{
	struct chunker_options options = {
		CHUNKER_DEFAULTS,
		.level = PARQUET_DEFAULT_LEVEL,
		.jobs = (int)get_cpu_count(4),
	};
	const struct cli_option option_table[] = {
		CHUNKER_OPTIONS(options),
		CLI_INT("level", &options.level, 1, 19, "zstd's; higher is smaller and slower (1)"),
		CLI_INT("jobs", &options.jobs, 1, 256, "threads (one for each CPU, up to 4)"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "to-parquet",
		.synopsis = "[OPTION]... <ROWS >CHUNKS",
		.summary = "Turn a row stream into Parquet files, and write them as a tar archive.",
		.example = "db-extract \"$DB\" --table users | to-parquet >users.tar",
		.options = option_table,
		.needs_piped_input = true,
		.writes_binary = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err);

	if (rc == 0)
		rc = chunker_run(&parquet_format, &options, STDIN_FILENO, STDOUT_FILENO, &err);
	return stage_exit(&tool, rc, &err);
}
