#include "cli/cli.h"

#include "base/calendar.h"
#include "base/env.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/log.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define HELP_COLUMN 30

struct cli_parser {
	const struct cli_option *tables[2]; /* the tool's, and every tool's */
	struct list given;
	bool help, version, verbose;
	int log_format;
};

static bool is_list(const struct cli_option *option)
{
	return option->type == CLI_TYPE_LIST || option->type == CLI_TYPE_ARGUMENTS ||
	       option->type == CLI_TYPE_NAMES;
}

static void add_option_help(struct buf *out, const struct cli_option *option)
{
	size_t start = out->length;

	buf_printf(out, "  --%s", option->name);
	if (option->value_name)
		buf_printf(out, " %s", option->value_name);
	int width = (int)(out->length - start);
	if (width > HELP_COLUMN - 2) {
		buf_add_char(out, '\n');
		width = 0;
	}
	buf_printf(out, "%*s%s\n", HELP_COLUMN - width, "", option->help);
}

static void add_help(struct buf *out, const struct cli_tool *tool, const struct cli_parser *p)
{
	buf_printf(out, "Usage: %s %s\n%s\n\nOptions:\n", tool->name, tool->synopsis,
		   tool->summary);
	for (size_t i = 0; i < ARRAY_LENGTH(p->tables); i++)
		for (const struct cli_option *option = p->tables[i]; option->name; option++)
			add_option_help(out, option);
	buf_printf(out, "\nExample:\n  %s\n\nSee 'man %s'.\n", tool->example, tool->name);
}

static _Noreturn void describe_and_exit(const struct cli_tool *tool, const struct cli_parser *p)
{
	struct buf out = {0};
	struct error err;

	if (p->help)
		add_help(&out, tool, p);
	else
		buf_printf(&out, "%s (diffsync) %s\n", tool->name, DIFFSYNC_VERSION);
	if (io_write(STDOUT_FILENO, out.data, out.length, "the output", &err) == 0)
		_exit(0);
	log_error(&err);
	_exit(1);
}

static bool find_choice(const char *choices, const char *value, int *index)
{
	for (int i = 0;; i++) {
		size_t length = strcspn(choices, "|");

		if (text_is_word(choices, length, value)) {
			*index = i;
			return true;
		}
		if (!choices[length])
			return false;
		choices += length + 1;
	}
}

static int reject_value(const struct cli_option *option, const char *value, const char *requested,
			struct error *err)
{
	return error_set(err, ERR_USAGE, "--%s takes %s, not '%s'", option->name, requested, value);
}

static int store_int(const struct cli_option *option, const char *value, struct error *err)
{
	int64_t number;

	if (!parse_int64(value, strlen(value), &number) || number < option->min ||
	    number > option->max)
		return error_set(err, ERR_USAGE, "--%s takes a number from %d to %d, not '%s'",
				 option->name, option->min, option->max, value);
	*option->to.integer = (int)number;
	return 0;
}

int cli_store_value(const struct cli_option *option, const char *value, struct error *err)
{
	switch (option->type) {
	case CLI_TYPE_LIST:
	case CLI_TYPE_ARGUMENTS:
		list_append(option->to.list, value);
		return 0;
	case CLI_TYPE_NAMES:
		list_append_names(option->to.list, value);
		return 0;
	case CLI_TYPE_INT:
		return store_int(option, value, err);
	case CLI_TYPE_SIZE:
		if (parse_size(value, option->to.size))
			return 0;
		return reject_value(option, value, "a size such as 64M or 2G", err);
	case CLI_TYPE_DURATION:
		if (parse_duration(value, option->to.duration))
			return 0;
		return reject_value(option, value, "a duration such as 30s, 5m, 12h or 1d", err);
	case CLI_TYPE_CHOICE:
		if (find_choice(option->value_name, value, option->to.integer))
			return 0;
		return reject_value(option, value, option->value_name, err);
	default:
		*option->to.text = value;
		return 0;
	}
}

static const struct cli_option *find_option(const struct cli_parser *p, const char *name,
					    size_t length)
{
	for (size_t i = 0; i < ARRAY_LENGTH(p->tables); i++)
		for (const struct cli_option *option = p->tables[i]; option->name; option++)
			if (text_is_word(name, length, option->name))
				return option;
	return NULL;
}

/* SQL may start with a comment, which is no option. */
static bool can_be_value(const struct cli_option *option, const char *word)
{
	return strncmp(word, "--", 2) != 0 || strchr(word, '\n') ||
	       option->type == CLI_TYPE_ARGUMENTS;
}

/* Parses the option at `*args` and its value, and leaves `*args` at the last word used. */
static int parse_option(struct cli_parser *p, char ***args, struct error *err)
{
	const char *word = strcmp(**args, "-h") == 0 ? "--help" : **args;
	size_t length = strcspn(word, "=");
	const struct cli_option *option =
		word[1] == '-' ? find_option(p, word + 2, length - 2) : NULL;
	const char *value = word[length] ? word + length + 1 : NULL;

	if (!option)
		return error_set(err, ERR_USAGE, "unknown option '%.*s'", (int)length, word);
	if (option->type == CLI_TYPE_FLAG) {
		*option->to.flag = true;
		return value ? error_set(err, ERR_USAGE, "--%s takes no value", option->name) : 0;
	}
	if (!value && (*args)[1] && can_be_value(option, (*args)[1]))
		value = *++*args;
	if (!value || !*value)
		return error_set(err, ERR_USAGE, "--%s needs a value (%s)%s", option->name,
				 option->value_name, value ? ", and got an empty one" : "");
	if (!text_is_utf8(value))
		return error_set(err, ERR_USAGE, "the value of --%s is not UTF-8", option->name);
	if (!is_list(option) && list_has(&p->given, option->name))
		return error_set(err, ERR_USAGE, "--%s is given twice", option->name);
	list_append(&p->given, option->name);
	return cli_store_value(option, value, err);
}

static int parse_operand(const struct cli_tool *tool, const char *word, struct error *err)
{
	/* A stray word may be a URL with a password, so it is not repeated. */
	if (!tool->operands && (!tool->operand || *tool->operand))
		return error_set(err, ERR_USAGE, "too many arguments; usage: %s %s", tool->name,
				 tool->synopsis);
	if (!*word)
		return error_set(err, ERR_USAGE, "an argument is empty; is a variable not set?");
	if (tool->operands)
		list_append(tool->operands, word);
	else
		*tool->operand = word;
	return 0;
}

int cli_reject_missing_argument(const struct cli_tool *tool, const char *name, struct error *err)
{
	return error_set(err, ERR_USAGE, "%s is missing; usage: %s %s", name, tool->name,
			 tool->synopsis);
}

static int parse_arguments(const struct cli_tool *tool, struct cli_parser *p, char **args,
			   struct error *err)
{
	for (; *args && strcmp(*args, "--") != 0; args++) {
		bool is_option = (*args)[0] == '-' && (*args)[1];

		if ((is_option ? parse_option(p, &args, err) : parse_operand(tool, *args, err)) < 0)
			return -1;
		if (p->help || p->version)
			describe_and_exit(tool, p);
	}
	if (*args)
		args++;
	if (tool->command) {
		*tool->command = args;
		return *args ? 0 : cli_reject_missing_argument(tool, "COMMAND", err);
	}
	for (; *args; args++)
		if (parse_operand(tool, *args, err) < 0)
			return -1;
	if (tool->required_operand && !*tool->operand)
		return cli_reject_missing_argument(tool, tool->required_operand, err);
	return 0;
}

static int reject_terminal(const struct cli_tool *tool, int fd, const char *why, struct error *err)
{
	if (!isatty(fd))
		return 0;
	error_set(err, ERR_USAGE, "%s", why);
	return error_add_hint(err, "for example: %s", tool->example);
}

int cli_require_piped_input(const struct cli_tool *tool, struct error *err)
{
	return reject_terminal(tool, STDIN_FILENO,
			       "the input must come from a pipe or a file, not the terminal", err);
}

static int check_terminals(const struct cli_tool *tool, struct error *err)
{
	if (tool->needs_piped_input && cli_require_piped_input(tool, err) < 0)
		return -1;
	if (!tool->writes_binary)
		return 0;
	return reject_terminal(tool, STDOUT_FILENO,
			       "the output is binary, so it is not written to a terminal", err);
}

/* posix_spawn() cannot set this for a child, and the parent may end before the child has. */
static void exit_with_parent(void)
{
	const char *parent_id = env_get_text(PARENT_ID_VARIABLE);
	int64_t expected_id;

	if (!parent_id || !parse_int64(parent_id, strlen(parent_id), &expected_id))
		return;
	unsetenv(PARENT_ID_VARIABLE);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != expected_id)
		raise(SIGTERM);
}

int cli_parse(const struct cli_tool *tool, int argc, char **argv, struct error *err)
{
	struct cli_parser p = {0};
	const struct cli_option common[] = {
		CLI_FLAG("verbose", &p.verbose, "say what is being done"),
		CLI_CHOICE("log-format", "text|json", &p.log_format, "the form of messages"),
		CLI_FLAG("help", &p.help, "show this help"),
		CLI_FLAG("version", &p.version, "show the version"),
		CLI_END,
	};

	p.tables[0] = tool->options;
	p.tables[1] = common;
	exit_with_parent();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	int rc = parse_arguments(tool, &p, argv + (argc > 0), err);
	log_setup(tool->name, p.verbose, p.log_format == 1);
	list_release(&p.given);
	return rc < 0 ? error_add_hint(err, "see '%s --help'", tool->name)
		      : check_terminals(tool, err);
}

int cli_exit(const struct cli_tool *tool, int rc, const struct error *err)
{
	for (const struct cli_option *option = tool->options; option->name; option++)
		if (is_list(option))
			list_release(option->to.list);
	if (rc >= 0)
		return 0;
	log_error(err);
	return error_get_exit_status(err);
}

const char *cli_split_pair(const char *option, const char *pair, char **name, struct error *err)
{
	const char *equals = strrchr(pair, '=');

	if (!equals || equals == pair || !equals[1]) {
		error_set(err, ERR_USAGE, "--%s takes NAME=VALUE, not '%s'", option, pair);
		return NULL;
	}
	*name = xstrndup(pair, (size_t)(equals - pair));
	return equals + 1;
}
