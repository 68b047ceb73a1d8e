#include "base/ini.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#define WHITESPACE " \t\r"
#define MAX_FILE_SIZE (16 * MIB)
#define MAX_NAME_LENGTH 1024

struct ini_parser {
	json_t *sections, *section;
	const char *parent; /* the last name without a value, while lines are indented under it */
	size_t parent_indent;
};

/* Each parse_ function returns what is wrong with the line, or NULL. */
static const char *parse_section(struct ini_parser *p, char *line)
{
	char *end = strrchr(line, ']');
	struct buf name = {0};

	if (!end)
		return "a section's name lacks its ']'";
	if (end - line > MAX_NAME_LENGTH)
		return "a section's name is too long";
	*end = '\0';
	for (char *word, *rest = line + 1; (word = strtok_r(rest, WHITESPACE, &rest));)
		buf_printf(&name, "%s%s", name.length ? " " : "", word);
	if (!(p->section = json_object_get(p->sections, buf_get_text(&name))))
		json_object_set_new_nocheck(p->sections, name.data, p->section = json_object());
	p->parent = NULL;
	buf_release(&name);
	return NULL;
}

static const char *parse_setting(struct ini_parser *p, char *line, size_t indent)
{
	char *separator = strpbrk(line, "=:");

	if (!separator || separator - line > MAX_NAME_LENGTH)
		return "expected NAME = VALUE";
	if (!p->section)
		return "a setting comes before the first [section]";
	*separator = '\0';
	char *name = text_trim(line), *value = text_trim(separator + 1);
	for (char *c = name; *c; c++)
		*c = (char)tolower((unsigned char)*c);

	bool is_nested = p->parent && indent > p->parent_indent;
	char *full_name = is_nested ? xasprintf("%s.%s", p->parent, name) : xstrdup(name);
	if (*value)
		json_object_set_new(p->section, full_name, json_string(value));
	free(full_name);
	if (!is_nested) {
		p->parent = *value ? NULL : name;
		p->parent_indent = indent;
	}
	return NULL;
}

static const char *parse_line(struct ini_parser *p, char *line)
{
	size_t indent = strspn(line, WHITESPACE);

	line = text_trim(line);
	if (!*line || *line == '#' || *line == ';')
		return NULL;
	if (!text_is_utf8(line))
		return "the text is not UTF-8";
	if (strchr(line, '\r'))
		return "lines end in a bare carriage return, not LF or CRLF";
	return *line == '[' ? parse_section(p, line) : parse_setting(p, line, indent);
}

json_t *ini_parse(const char *text, size_t length, struct error *err)
{
	if (length && memchr(text, '\0', length)) {
		error_set(err, ERR_FAILED, "the text is not UTF-8 (it may be UTF-16)");
		return NULL;
	}
	struct ini_parser p = {.sections = json_object()};
	char *copy = xstrndup(length ? text : "", length);
	char *rest = copy + get_bom_length(copy, length);
	const char *error_message = NULL;
	size_t number = 0;

	for (; rest && !error_message; number++)
		error_message = parse_line(&p, strsep(&rest, "\n"));
	free(copy);
	if (!error_message)
		return p.sections;
	json_decref(p.sections);
	error_set(err, ERR_FAILED, "line %zu: %s", number, error_message);
	return NULL;
}

json_t *ini_read(const char *path, struct error *err)
{
	struct buf text = {0};
	json_t *sections = NULL;

	if (!path || (access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR)))
		return json_object();
	if (io_read_file(path, &text, MAX_FILE_SIZE, err) == 0 &&
	    !(sections = ini_parse(text.data, text.length, err)))
		error_wrap(err, "cannot read '%s'", path);
	buf_release(&text);
	return sections;
}
