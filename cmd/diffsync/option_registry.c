#include "option_registry.h"

#include "base/memory.h"
#include "base/text.h"
#include "pipeline.h"

#include <ctype.h>

#define WHITESPACE " \t\r\n"

/* diffsync gives these to the filters itself, or they would break its pipelines. */
static const char reserved_names[] =
	" table query state from into mode check dry-run help version "
	"verbose log-format scan print-ddl staging-table settled owner "
	"adopt source-id rebuild withhold-deletes ";
/* Every stage that has one of these gets it, where the others go to the first stage that has it. */
static const char shared_names[] =
	" timezone allow-lossy billing-project label priority max-temp "
	"max-bytes-billed create-dataset location soft-delete max-delete ";
/* diffsync applies these itself, and each takes a value. */
static const char own_names[] = " cursor reconcile-every max-rows ";

static bool is_among(const char *names, const char *name)
{
	char *word = xasprintf(" %s ", name);
	bool is_found = strstr(names, word) && !strchr(name, ' ');

	free(word);
	return is_found;
}

const char *stage_get_tool(const struct sync_settings *settings, enum stage_role role)
{
	static const char *const bigquery_tools[STAGE_COUNT] = {"db-extract", "gzip-chunk",
								"bq-load", "bq-diff", "bq-merge"};
	static const char *const lake_tools[STAGE_COUNT] = {
		"db-extract", "to-parquet", "lake-put", [STAGE_REGISTER] = "glue-register"};

	if (settings->is_lake || (role == STAGE_CHUNK && settings->format == FORMAT_PARQUET))
		return lake_tools[role];
	return bigquery_tools[role];
}

/* An option's line is "  --NAME", then one space and the name of its value if it takes one. */
static void parse_help(struct option_registry *registry, enum stage_role role, const char *help)
{
	static const char line_start[] = "\n  --";

	while ((help = strstr(help, line_start))) {
		help += strlen(line_start);
		size_t length = strcspn(help, " \n");
		char *name = xstrndup(help, length);
		bool takes_value = help[length] == ' ' && help[length + 1] != ' ';

		if (!is_among(reserved_names, name))
			list_append(takes_value ? &registry->valued[role] : &registry->flags[role],
				    name);
		free(name);
	}
}

int registry_load(struct option_registry *registry, struct error *err)
{
	for (enum stage_role role = 0; role < STAGE_COUNT && !registry->is_loaded; role++) {
		const char *tool = stage_get_tool(registry->settings, role);
		struct buf help = {0};

		if (!tool)
			continue;
		if (pipeline_capture_tool(tool, "--help", &help, err) < 0)
			return -1;
		parse_help(registry, role, buf_get_text(&help));
		buf_release(&help);
	}
	registry->is_loaded = true;
	return 0;
}

enum option_arity registry_get_arity(const struct option_registry *registry, const char *name)
{
	if (is_among(own_names, name))
		return OPTION_WITH_VALUE;
	for (enum stage_role role = 0; role < STAGE_COUNT; role++) {
		if (list_has(&registry->valued[role], name))
			return OPTION_WITH_VALUE;
		if (list_has(&registry->flags[role], name))
			return OPTION_FLAG;
	}
	return OPTION_UNKNOWN;
}

void registry_list_names(const struct option_registry *registry, struct list *names)
{
	list_append(names, "reconcile-every");
	for (enum stage_role role = 0; role < STAGE_COUNT; role++) {
		for (size_t i = 0; i < registry->valued[role].count; i++)
			list_append(names, registry->valued[role].items[i]);
		for (size_t i = 0; i < registry->flags[role].count; i++)
			list_append(names, registry->flags[role].items[i]);
	}
}

static bool is_accepted(const struct option_registry *registry, const char *name,
			enum stage_role role)
{
	bool is_bigquery_chunker = role == STAGE_CHUNK && !registry->settings->is_lake;

	/* BigQuery takes no directories of partitions, and bq-load's receipt carries the options
	 * that bq-merge shares with it. */
	if (is_bigquery_chunker && is_among(" partition-by timezone ", name))
		return false;
	if (role == STAGE_MERGE && is_accepted(registry, name, STAGE_LOAD))
		return false;
	if (role == STAGE_REGISTER && strcmp(name, "timezone") == 0)
		return false;
	return list_has(&registry->valued[role], name) || list_has(&registry->flags[role], name);
}

/* db-extract and bq-load both have --type, and the types of BigQuery are written in capitals. */
static bool is_bigquery_type(const struct option_registry *registry,
			     const struct stage_option *option)
{
	const char *type = option->value ? strrchr(option->value, '=') : NULL;

	return !registry->settings->is_lake && strcmp(option->name, "type") == 0 && type &&
	       isupper((unsigned char)type[1]);
}

bool registry_routes_to(const struct option_registry *registry, const struct stage_option *option,
			enum stage_role role)
{
	if (is_among(own_names, option->name) || !is_accepted(registry, option->name, role))
		return false;
	if (is_bigquery_type(registry, option))
		return role == STAGE_LOAD;
	for (enum stage_role earlier = 0; earlier < role; earlier++)
		if (is_accepted(registry, option->name, earlier))
			return is_among(shared_names, option->name);
	return true;
}

/* As xargs does: inside quotes a backslash is text, and nothing is expanded. */
static int split_words(const char *text, struct list *words, struct error *err)
{
	struct buf word = {0};
	char quote = 0;

	while (*(text += strspn(text, WHITESPACE))) {
		for (word.length = 0; *text && (quote || !strchr(WHITESPACE, *text)); text++) {
			if (*text == quote)
				quote = 0;
			else if (!quote && (*text == '"' || *text == '\''))
				quote = *text;
			else if (!quote && *text == '\\' && text[1])
				buf_add_char(&word, *++text);
			else
				buf_add_char(&word, *text);
		}
		list_append(words, buf_get_text(&word));
	}
	buf_release(&word);
	return quote ? error_set(err, ERR_USAGE, "the options lack a closing quote (%c)", quote)
		     : 0;
}

static int reject_unknown_option(const struct option_registry *registry, const char *name,
				 struct error *err)
{
	struct list names = {0};

	if (is_among(reserved_names, name))
		return error_set(err, ERR_USAGE, "--%s cannot be set for a table's stages", name);
	registry_list_names(registry, &names);
	error_set(err, ERR_USAGE, "no stage for this destination takes --%s", name);
	error_add_hint(err, "the nearest option is --%s", find_nearest_name(&names, name));
	list_release(&names);
	return -1;
}

/* Consumes the option at `*index`, and its value. */
static int parse_option(const struct option_registry *registry, const struct list *words,
			size_t *index, struct option_set *options, struct error *err)
{
	char *word = words->items[(*index)++];

	if (!text_starts_with(word, "--"))
		return error_set(err, ERR_USAGE, "'%s' is no option and no option's value", word);
	char *name = word + 2, *value = strchr(name, '=');
	if (value)
		*value++ = '\0';
	enum option_arity arity = registry_get_arity(registry, name);
	if (arity == OPTION_UNKNOWN)
		return reject_unknown_option(registry, name, err);
	if (arity == OPTION_FLAG && value)
		return error_set(err, ERR_USAGE, "--%s takes no value", name);
	if (arity == OPTION_WITH_VALUE && !value && *index < words->count)
		value = words->items[(*index)++];
	if (arity == OPTION_WITH_VALUE && (!value || !*value))
		return error_set(err, ERR_USAGE, "--%s needs a value", name);
	option_set_add(options, name, value);
	return 0;
}

int registry_parse_text(struct option_registry *registry, const char *text,
			struct option_set *options, struct error *err)
{
	struct list words = {0};
	int rc = split_words(text, &words, err);

	if (rc == 0 && words.count)
		rc = registry_load(registry, err);
	for (size_t index = 0; rc == 0 && index < words.count;)
		rc = parse_option(registry, &words, &index, options, err);
	list_release(&words);
	return rc;
}

void registry_release(struct option_registry *registry)
{
	for (enum stage_role role = 0; role < STAGE_COUNT; role++) {
		list_release(&registry->flags[role]);
		list_release(&registry->valued[role]);
	}
}

static size_t compute_edit_distance(const char *a, const char *b)
{
	size_t length = strlen(b), *row = xcalloc(length + 1, sizeof(*row));

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t substitution = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = MIN(substitution, MIN(row[j], row[j - 1]) + 1);
		}
	}
	size_t distance = row[length];
	free(row);
	return distance;
}

const char *find_nearest_name(const struct list *names, const char *name)
{
	const char *nearest = NULL;
	size_t min_distance = SIZE_MAX;

	for (size_t i = 0; i < names->count; i++) {
		size_t distance = compute_edit_distance(name, names->items[i]);

		if (distance < min_distance) {
			nearest = names->items[i];
			min_distance = distance;
		}
	}
	return nearest;
}
