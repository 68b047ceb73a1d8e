#include "translation.h"

#include "base/calendar.h"
#include "base/zone.h"

#include <ctype.h>
#include <strings.h>

#define LINE_WIDTH 96
#define ZONE_SAMPLES 240

int find_word_index(const char *words, const char *word)
{
	for (int index = 0; word && *words; index++) {
		size_t length = strcspn(words, " ");

		if (length == strlen(word) && strncasecmp(words, word, length) == 0)
			return index;
		words += length + (words[length] == ' ');
	}
	return -1;
}

static size_t measure_word(const char *text, const char *also)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || (text[length] && strchr(also, text[length])))
		length++;
	return length;
}

bool sql_has_word(struct translation *t, const char *sql, const char *words)
{
	for (size_t length; sql && *sql; sql += length ? length : 1)
		if ((length = measure_word(sql, "_")) &&
		    find_word_index(words, pool_copy_text(t->pool, sql, length)) >= 0)
			return true;
	return false;
}

/* A name is truncated at its first invalid character: "password:secret" lacks only a space. */
static const char *format_option_path(struct translation *t, struct section in, const char *name)
{
	size_t length = measure_word(name, "_-.");

	return pool_printf(t->pool, "%s%s%.*s%s", in.path, *in.path && *name ? "." : "",
			   (int)length, name, name[length] ? "..." : "");
}

void add_comment(struct translation *t, struct section in, const char *name, const char *reason)
{
	list_append(&t->comments,
		    pool_printf(t->pool, "%s: %s", format_option_path(t, in, name), reason));
}

void add_error(struct translation *t, struct section in, const char *name, const char *reason)
{
	list_append(&t->errors,
		    pool_printf(t->pool, "%s: %s", format_option_path(t, in, name), reason));
}

json_t *pop_value(struct translation *t, struct section from, const char *name)
{
	json_t *value = json_object_get(from.members, name);

	if (!value)
		return NULL;
	json_array_append(t->retained, value);
	bool is_skipped = list_has(&t->options->skipped, format_option_path(t, from, name));
	if (is_skipped)
		add_comment(t, from, name, "LEFT OUT by --skip");
	json_object_del(from.members, name);
	return is_skipped || json_is_null(value) ? NULL : value;
}

const char *pop_text(struct translation *t, struct section from, const char *name)
{
	json_t *value = pop_value(t, from, name);
	const char *text = json_string_value(value);

	if (!value || (text && strlen(text) == json_string_length(value)))
		return text && *text ? text : NULL;
	add_error(t, from, name, "the value must be text");
	return NULL;
}

json_t *pop_list(struct translation *t, struct section from, const char *name)
{
	json_t *value = pop_value(t, from, name);

	if (!value || json_is_array(value))
		return value;
	add_error(t, from, name, "the value must be a list");
	return NULL;
}

struct section make_section(struct translation *t, json_t *value, const char *path)
{
	/* A copy, since an alias may share the mapping with another section. */
	struct section section = {json_is_object(value) ? json_copy(value) : json_object(), path};

	json_array_append_new(t->retained, section.members);
	if (value && !json_is_object(value))
		add_error(t, section, "",
			  "the value must be a mapping of options, indented below the name");
	return section;
}

struct section pop_section(struct translation *t, struct section from, const char *name)
{
	const char *path = format_option_path(t, from, name);

	return make_section(t, pop_value(t, from, name), path);
}

int pop_choice(struct translation *t, struct section from, const char *name, const char *choices)
{
	const char *raw_text = pop_text(t, from, name),
		   *value = deferred_resolve_text(t->pool, raw_text);
	int index = find_word_index(choices, value);

	if (raw_text && !value)
		add_error(t, from, name,
			  "the option determines the pipeline, so its variable must be set now");
	else if (raw_text && index < 0)
		add_error(t, from, name,
			  pool_printf(t->pool, "the value must be one of: %s", choices));
	return index;
}

bool pop_flag(struct translation *t, struct section from, const char *name)
{
	int index = pop_choice(t, from, name, "true false yes no on off");

	return index >= 0 && index % 2 == 0;
}

void check_remaining_options(struct translation *t, struct section from,
			     const struct known_option *known)
{
	for (void *first; (first = json_object_iter(from.members));) {
		const char *name = pool_printf(t->pool, "%s", json_object_iter_key(first));
		const struct known_option *option = known;
		json_t *value = pop_value(t, from, name);

		while (option && option->names && find_word_index(option->names, name) < 0)
			option++;
		if (!value)
			continue;
		if (!option || !option->names)
			add_error(t, from, name, "there is no such option");
		else if (option->action == IGNORED)
			add_comment(t, from, name, option->reason);
		else if (option->action == REJECTED ||
			 find_word_index("false no off 0",
					 deferred_resolve_text(t->pool, json_string_value(value))) <
				 0)
			add_error(t, from, name, option->reason);
		else
			add_comment(t, from, name, "the option is off");
	}
}

static void add_words(struct buf *stage, const char *name, const char *separator, const char *word)
{
	const char *newline = strrchr(buf_get_text(stage), '\n');
	size_t width = strlen(newline ? newline : stage->data) + strlen(name) + strcspn(word, "\n");

	buf_printf(stage, "%s--%s%s%s", width + 6 > LINE_WIDTH ? " \\\n    " : " ", name, separator,
		   word);
}

void add_option(struct translation *t, struct buf *stage, const char *name, const char *value)
{
	if (value)
		add_words(stage, name, *value == '-' ? "=" : " ",
			  deferred_quote_word(t->pool, value));
}

void add_flag(struct buf *stage, const char *name)
{
	add_words(stage, name, "", "");
}

const char *join_names(struct translation *t, const struct list *names)
{
	struct buf text = {0};

	for (size_t i = 0; i < names->count; i++) {
		const char *quote = strpbrk(names->items[i], ",\" ") ? "\"" : "";

		buf_printf(&text, "%s%s%s%s", i ? "," : "", quote,
			   pool_replace_text(t->pool, names->items[i], "\"", "\"\""), quote);
	}
	const char *joined = names->count ? pool_copy_text(t->pool, text.data, text.length) : NULL;
	buf_release(&text);
	return joined;
}

/* Each month of twenty years, which tells apart the zones that differ only in summer. */
static bool sample_zone(const char *zone, int64_t offsets[ZONE_SAMPLES])
{
	struct error ignored;

	if (!zone || zone_select(zone, &ignored) < 0)
		return false;
	for (int i = 0; i < ZONE_SAMPLES; i++)
		offsets[i] = zone_get_offset(time_from_date(2010 + i / 12, 1 + i % 12, 15));
	return true;
}

bool is_jvm_zone(struct translation *t, const char *zone)
{
	int64_t offsets[ZONE_SAMPLES], jvm_offsets[ZONE_SAMPLES];

	return sample_zone(deferred_resolve_text(t->pool, zone), offsets) &&
	       sample_zone(t->options->timezone, jvm_offsets) &&
	       !memcmp(offsets, jvm_offsets, sizeof(offsets));
}
