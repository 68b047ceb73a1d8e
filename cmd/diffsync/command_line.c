#include "command_line.h"

#include "base/env.h"
#include "base/memory.h"
#include "base/text.h"
#include "option_registry.h"
#include "pipeline.h"
#include "protocol/column_name.h"
#include "task_list.h"

#include <sys/stat.h>

#define URL_VARIABLE "DIFFSYNC_DB_URL"
#define SOURCE_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* What a run does is for the command line alone. */
static bool is_action(const char *name)
{
	static const char *const names[] = {"check",  "repair", "resync",	"adopt",
					    "status", "print",	"print-config", "dry-run"};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static bool is_database_url(const char *word)
{
	size_t length = strspn(word, SOURCE_ID_CHARACTERS "+");

	return *word != '-' && text_starts_with(word + length, "://") &&
	       !text_starts_with(word, "s3://") && !text_starts_with(word, "gs://");
}

static bool url_is_from_argument;

void command_line_extract_url(int *argc, char **argv)
{
	int kept_count = 1;

	for (int i = 1; i < *argc; i++) {
		bool is_value = strcmp(argv[kept_count - 1], "--state") == 0 ||
				strcmp(argv[kept_count - 1], "--metrics") == 0;

		if (is_value || !is_database_url(argv[i])) {
			argv[kept_count++] = argv[i];
			continue;
		}
		setenv(URL_VARIABLE, argv[i], 1);
		memset(argv[i], 0, strlen(argv[i]));
		url_is_from_argument = true;
	}
	*argc = kept_count;
	argv[kept_count] = NULL;
}

static const struct cli_option *find_option(const struct cli_tool *tool, const char *name,
					    size_t length)
{
	for (const struct cli_option *option = tool->options; option->name; option++)
		if (text_is_word(name, length, option->name))
			return option;
	return NULL;
}

/* Keeps the words that a remedy repeats, and notes the names of the options in `given`. */
static void scan_arguments(struct command_line *line, const struct cli_tool *tool, char **argv,
			   struct list *given)
{
	for (argv++; *argv && strcmp(*argv, "--") != 0; argv++) {
		if (!text_starts_with(*argv, "--"))
			continue;
		size_t length = strcspn(*argv + 2, "=");
		const struct cli_option *option = find_option(tool, *argv + 2, length);
		bool takes_value = option ? option->type != CLI_TYPE_FLAG
					  : text_starts_with(*argv, "--log-format");
		bool has_next_word = takes_value && !(*argv)[2 + length];

		if (option)
			list_append(given, option->name);
		/* A remedy is for one table, so its metrics would drop the others. */
		for (int i = 0; option && !is_action(option->name) &&
				strcmp(option->name, "metrics") != 0 && i <= has_next_word;
		     i++)
			list_append(&line->settings.arguments, argv[i]);
		argv += has_next_word;
	}
}

static int reject_config_key(const struct cli_tool *tool, const char *key, struct error *err)
{
	struct list names = {0};

	list_append_names(&names, "source,destination,defaults");
	for (const struct cli_option *option = tool->options; option->name; option++)
		if (!is_action(option->name) && strcmp(option->name, "config") != 0)
			list_append(&names, option->name);
	error_set(err, ERR_USAGE, "unknown key '%s'; the nearest valid key is '%s'", key,
		  find_nearest_name(&names, key));
	list_release(&names);
	return error_add_hint(
		err, "a filter's option goes under 'defaults', or under a table in 'tables'");
}

static int apply_config_option(const struct cli_option *option, const struct config_node *setting,
			       struct error *err)
{
	if (option->type == CLI_TYPE_FLAG)
		return config_parse_flag(setting, option->to.flag, err);
	if (setting->kind == CONFIG_SCALAR && setting->text && *setting->text)
		return cli_store_value(option, setting->text, err);
	if (setting->kind != CONFIG_SEQUENCE || option->type != CLI_TYPE_LIST)
		return error_set(err, ERR_USAGE, "'%s' takes one value", setting->key);
	for (size_t i = 0; i < setting->child_count; i++)
		if (setting->children[i].kind != CONFIG_SCALAR)
			return error_set(err, ERR_USAGE, "each item of '%s' must be a value",
					 setting->key);
		else
			list_append(option->to.list, setting->children[i].text);
	return 0;
}

static int apply_config_key(struct command_line *line, const struct cli_tool *tool,
			    const struct list *given, const struct config_node *setting,
			    struct error *err)
{
	const char *key = setting->key;
	const struct cli_option *option = find_option(tool, key, strlen(key));
	bool is_source = strcmp(key, "source") == 0;

	if (strcmp(key, "tables") == 0 || strcmp(key, "defaults") == 0)
		return 0;
	if (is_source || strcmp(key, "destination") == 0) {
		if (setting->kind != CONFIG_SCALAR || !*setting->text)
			return error_set(err, ERR_USAGE, "'%s' takes one value", key);
		if (!is_source)
			line->settings.destination = setting->text;
		else if (!url_is_from_argument)
			setenv(URL_VARIABLE, setting->text, 1);
		return 0;
	}
	if (!option || is_action(key) || strcmp(key, "config") == 0)
		return reject_config_key(tool, key, err);
	if (list_has(given, key) && option->type != CLI_TYPE_LIST)
		return 0;
	if (strcmp(key, "reconcile-every") == 0 && setting->text &&
	    parse_reconcile_interval(setting->text, &(int64_t){0}, err) < 0)
		return -1;
	return apply_config_option(option, setting, err);
}

static int apply_config(struct command_line *line, const struct cli_tool *tool,
			const struct list *given, struct error *err)
{
	if (!line->config_path)
		return 0;
	if (config_read(&line->config, line->config_path, err) < 0)
		return -1;
	for (size_t i = 0; i < line->config.root.child_count; i++)
		if (apply_config_key(line, tool, given, &line->config.root.children[i], err) < 0)
			return config_locate_error(&line->config, &line->config.root.children[i],
						   err);
	return 0;
}

static int check_url(struct error *err)
{
	const char *url = env_get_text(URL_VARIABLE);
	struct buf schemes = {0};

	if (!url)
		return error_set(err, ERR_USAGE,
				 "give the database's URL, as an argument or in " URL_VARIABLE);
	if (!url_is_from_argument)
		return 0;
	if (pipeline_capture_tool("db-tables", "--schemes", &schemes, err) < 0)
		return -1;
	bool is_known = false;
	struct buf names = {0};
	char *rest;
	for (char *scheme = strtok_r(buf_get_text(&schemes), "\n", &rest); scheme;
	     scheme = strtok_r(NULL, "\n", &rest)) {
		is_known |= text_starts_with(url, scheme);
		buf_printf(&names, " %s", scheme);
	}
	if (!is_known)
		error_set(err, ERR_USAGE, "the database URL must start with one of:%s",
			  buf_get_text(&names));
	buf_release(&schemes);
	buf_release(&names);
	return is_known ? 0 : -1;
}

static int assign_operands(struct command_line *line, struct error *err)
{
	struct sync_settings *settings = &line->settings;
	size_t first_glob = 0;

	if (!settings->destination && line->operands.count) {
		settings->destination = line->operands.items[first_glob++];
		list_append(&settings->arguments, settings->destination);
	}
	for (size_t i = first_glob; i < line->operands.count; i++)
		list_append(&settings->includes, line->operands.items[i]);
	if (!settings->destination && !line->status)
		return error_set(err, ERR_USAGE,
				 "give the destination: PROJECT.DATASET, or a URL or path");
	settings->is_lake = settings->destination && strchr(settings->destination, '/');
	return 0;
}

static int choose_action(struct command_line *line, struct error *err)
{
	struct sync_settings *settings = &line->settings;

	if (line->check + line->repair + line->resync + line->status + line->print_config > 1)
		return error_set(
			err, ERR_USAGE,
			"--check, --repair, --resync, --status and --print-config exclude each other");
	if (settings->is_lake && (line->check || (line->repair && settings->append)))
		return error_set(err, ERR_USAGE, "%s",
				 line->check ? "--check is for BigQuery"
					     : "--repair excludes --append");
	if (line->resync && !settings->includes.count) {
		error_set(err, ERR_USAGE, "--resync needs the names of the tables to rebuild");
		return error_add_hint(err, "give '*' to rebuild them all");
	}
	if (line->check)
		settings->action = ACTION_CHECK;
	else if (line->repair)
		settings->action = ACTION_REPAIR;
	else if (line->resync)
		settings->action = ACTION_RESYNC;
	return 0;
}

static int check_names(const struct sync_settings *settings, struct error *err)
{
	const char *source_id = settings->source_id;
	char *prefix = table_name_map(settings->target_prefix ?: "");
	bool is_valid_prefix = strcmp(prefix, settings->target_prefix ?: "") == 0;

	free(prefix);
	if (!is_valid_prefix)
		return error_set(err, ERR_USAGE, "--target-prefix '%s' cannot start a table's name",
				 settings->target_prefix);
	if (source_id && source_id[strspn(source_id, SOURCE_ID_CHARACTERS)])
		return error_set(err, ERR_USAGE,
				 "--source-id takes letters, digits, '_' and '-', not '%s'",
				 source_id);
	return 0;
}

static int check_destination_options(const struct sync_settings *settings, struct error *err)
{
	if (!settings->is_lake && (settings->glue_database || settings->append))
		return error_set(err, ERR_USAGE, "--glue and --append are for a lake");
	if (settings->glue_database && !text_starts_with(settings->destination, "s3://"))
		return error_set(
			err, ERR_USAGE,
			"--glue needs a destination in s3://, since Athena reads no other");
	return 0;
}

static int resolve_state(struct command_line *line, struct error *err)
{
	struct sync_settings *settings = &line->settings;
	bool is_optional =
		line->print_config || (settings->is_lake && !settings->append && !line->status);
	struct stat directory;

	if (!line->state && is_optional)
		return 0;
	if (!line->state)
		return error_set(
			err, ERR_USAGE,
			"--state must say where to keep the positions, as in --state gs://BUCKET/PREFIX/ or --state DIRECTORY");
	/* Shards may share a prefix. */
	settings->state_prefix = line->state_prefix =
		xasprintf("%s%s%s%s", line->state, get_missing_slash(line->state),
			  settings->source_id ?: "", settings->source_id ? "." : "");
	if (strstr(line->state, "://") || settings->print || line->print_config ||
	    (stat(line->state, &directory) == 0 && S_ISDIR(directory.st_mode)))
		return 0;
	error_set(err, ERR_USAGE, "--state: there is no directory '%s'", line->state);
	return error_add_hint(err, "if the path is right, create it with mkdir -p");
}

int command_line_resolve(struct command_line *line, const struct cli_tool *tool, char **argv,
			 struct error *err)
{
	struct sync_settings *settings = &line->settings;
	struct list given = {0};

	scan_arguments(line, tool, argv, &given);
	int rc = apply_config(line, tool, &given, err);
	list_release(&given);
	if (rc < 0 || (!line->status && check_url(err) < 0) || assign_operands(line, err) < 0 ||
	    choose_action(line, err) < 0 || check_names(settings, err) < 0 ||
	    (!line->status && check_destination_options(settings, err) < 0) ||
	    (line->reconcile_every &&
	     parse_reconcile_interval(line->reconcile_every, &settings->reconcile_interval, err) <
		     0))
		return -1;
	/* The URL may contain a password, so a remedy has the manual's "$DB" for it. */
	settings->has_url_argument = url_is_from_argument;
	return resolve_state(line, err);
}

void command_line_release(struct command_line *line)
{
	config_release(&line->config);
	list_release(&line->operands);
	list_release(&line->settings.includes);
	list_release(&line->settings.arguments);
	free(line->state_prefix);
}
