/* From the command line and the top level of the config to checked settings. */
#pragma once
#include "cli/cli.h"
#include "config.h"
#include "settings.h"

/* Starts as {0}, apart from the defaults in `settings`. */
struct command_line {
	struct sync_settings settings;
	struct config config;
	struct list operands, option_texts;
	const char *config_path, *state, *reconcile_every;
	bool check, repair, resync, status, print_config;
	char *state_prefix;
};

/* Before cli_parse(): moves a database URL from `argv`, where ps shows it, to the environment. */
void command_line_extract_url(int *argc, char **argv);
/* After cli_parse(). An option in `argv` overrides the config's key. */
MUST_CHECK int command_line_resolve(struct command_line *line, const struct cli_tool *tool,
				    char **argv, struct error *err);
void command_line_release(struct command_line *line);
