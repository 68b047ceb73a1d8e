/* gzip-chunk: cut NDJSON at line ends, compress it in parallel, and write a tar archive. */
#include "base/workers.h"
#include "format/gzip/gzip.h"
#include "gzip_format.h"
#include "stream/stage.h"

#include <unistd.h>

int main(int argc, char **argv)
{
	struct chunker_options options = {
		CHUNKER_DEFAULTS,
		.level = GZIP_DEFAULT_LEVEL,
		/* The extra thread compresses while another waits to write in order. */
		.jobs = (int)get_cpu_count(15) + 1,
	};
	const struct cli_option option_table[] = {
		CHUNKER_OPTIONS(options),
		CLI_INT("level", &options.level, 1, 9, "1 to 3 are fast, 4 to 9 are smaller (2)"),
		CLI_INT("jobs", &options.jobs, 1, 256, "threads (the CPUs and one, up to 16)"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "gzip-chunk",
		.synopsis = "[OPTION]... <NDJSON >CHUNKS",
		.summary =
			"Cut NDJSON at line ends into gzip files, and write them as a tar archive.",
		.example = "db-extract \"$DB\" --table users | to-ndjson | gzip-chunk >users.tar",
		.options = option_table,
		.needs_piped_input = true,
		.writes_binary = true,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err);

	if (rc == 0)
		rc = chunker_run(&gzip_format, &options, STDIN_FILENO, STDOUT_FILENO, &err);
	return stage_exit(&tool, rc, &err);
}
