/* One table for each tool both parses its options and prints its help. */
#pragma once
#include "base/error.h"
#include "base/list.h"

#include <stdbool.h>
#include <stdint.h>

/* The id of the process that started a tool, if the tool is to get SIGTERM when that one ends. */
#define PARENT_ID_VARIABLE "DIFFSYNC_PARENT_ID"

enum cli_type {
	CLI_TYPE_FLAG,
	CLI_TYPE_TEXT,
	CLI_TYPE_LIST,
	CLI_TYPE_ARGUMENTS,
	CLI_TYPE_NAMES,
	CLI_TYPE_INT,
	CLI_TYPE_SIZE,
	CLI_TYPE_DURATION,
	CLI_TYPE_CHOICE,
};

struct cli_option {
	const char *name;
	enum cli_type type;
	union {
		bool *flag;
		const char **text;
		struct list *list;
		int *integer;
		uint64_t *size;
		int64_t *duration;
	} to;
	const char *value_name;
	const char *help;
	int min, max;
};

/* A variable keeps its value unless its option is given. Only lists may be given twice, and no
 * value may be empty: that is what a failed $(command) looks like. */
/* clang-format off */
#define CLI_FLAG(name, p, help) {name, CLI_TYPE_FLAG, {.flag = (p)}, NULL, help, 0, 0}
#define CLI_TEXT(name, value, p, help) {name, CLI_TYPE_TEXT, {.text = (p)}, value, help, 0, 0}
/* Each use adds one item. */
#define CLI_LIST(name, value, p, help) {name, CLI_TYPE_LIST, {.list = (p)}, value, help, 0, 0}
/* The same, for a value that may itself start with "--". */
#define CLI_ARGUMENTS(name, value, p, help) \
	{name, CLI_TYPE_ARGUMENTS, {.list = (p)}, value, help, 0, 0}
/* Each use adds comma-separated names. */
#define CLI_NAMES(name, p, help) {name, CLI_TYPE_NAMES, {.list = (p)}, "COL,...", help, 0, 0}
#define CLI_INT(name, p, min, max, help) \
	{name, CLI_TYPE_INT, {.integer = (p)}, "N", help, min, max}
#define CLI_SIZE(name, p, help) {name, CLI_TYPE_SIZE, {.size = (p)}, "SIZE", help, 0, 0}
/* In microseconds. */
#define CLI_DURATION(name, p, help) \
	{name, CLI_TYPE_DURATION, {.duration = (p)}, "DURATION", help, 0, 0}
/* `choices` is "a|b|c", and the int becomes the index of the one given, from 0. */
#define CLI_CHOICE(name, choices, p, help) \
	{name, CLI_TYPE_CHOICE, {.integer = (p)}, choices, help, 0, 0}
#define CLI_END {NULL, CLI_TYPE_FLAG, {NULL}, NULL, NULL, 0, 0}
/* clang-format on */

struct cli_tool {
	const char *name;
	const char *synopsis; /* what follows the name: "[OPTION]... TABLE <CHUNKS" */
	const char *summary;
	const char *example;
	const struct cli_option *options;
	/* The argument that is not an option, for tools that take one. */
	const char **operand;
	struct list *operands;	      /* instead, for a tool that takes several */
	const char *required_operand; /* its name, if it must be there */
	/* For a tool that runs another program: the words after "--", which must be there. */
	char ***command;
	bool needs_piped_input; /* whatever the options say */
	bool writes_binary;	/* so never to a terminal */
};

/* Adds --verbose, --log-format, --help and --version (the last two exit), sets up logging, and
 * turns SIGPIPE into an error. */
MUST_CHECK int cli_parse(const struct cli_tool *tool, int argc, char **argv, struct error *err);
/* Parses `value` into the variable of an option that is not a flag. Text is borrowed. */
MUST_CHECK int cli_store_value(const struct cli_option *option, const char *value,
			       struct error *err);
/* The end of main() where the output is for people or other programs; see also stage_exit().
 * Reports a failure (`rc` < 0), frees the lists that cli_parse() filled, and returns the status. */
int cli_exit(const struct cli_tool *tool, int rc, const struct error *err);
/* Fails, with the tool's example, if stdin is a terminal. */
MUST_CHECK int cli_require_piped_input(const struct cli_tool *tool, struct error *err);
/* The usage error for an argument that is not there. Returns -1. */
int cli_reject_missing_argument(const struct cli_tool *tool, const char *name, struct error *err);
/* Splits an option's "NAME=VALUE" at the last '='. Returns VALUE, and a NAME to free. */
const char *cli_split_pair(const char *option, const char *pair, char **name, struct error *err);
