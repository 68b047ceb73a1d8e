/* MySQL: ~/.my.cnf. The client libraries can read it, but then let it override the URL's TLS
 * settings, and run its init-command before the session is read-only. A line that cannot be
 * parsed is an error, since it may be the one that requires TLS. No message quotes a line. */
#include "base/env.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "db/mysql/driver.h"

#include <ctype.h>
#include <dirent.h>
#include <strings.h>
#include <unistd.h>

#define MAX_FILE_SIZE MIB
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

enum group { GROUP_NONE, GROUP_CLIENT, GROUP_OTHER };

static void strip_comment(char *line)
{
	char quote = 0;

	for (; *line && (quote || *line != '#'); line++) {
		if (quote && *line == '\\' && line[1])
			line++;
		else if (*line == quote)
			quote = 0;
		else if (!quote && (*line == '"' || *line == '\''))
			quote = *line;
	}
	*line = '\0';
}

static json_t *unquote_value(char *text)
{
	static const char escapes[] = "btnrs\\\"'", meanings[] = "\b\t\n\r \\\"'";
	size_t length = strlen(text), kept = 0;
	size_t quoted = length > 1 && (*text == '"' || *text == '\'') && text[length - 1] == *text;

	for (size_t i = quoted, end = length - quoted; i < end; i++) {
		const char *escape =
			text[i] == '\\' && i + 1 < end ? strchr(escapes, text[i + 1]) : NULL;

		text[kept++] = *(escape ? &meanings[escape - escapes] : &text[i]);
		i += escape != NULL;
	}
	return json_stringn_nocheck(text, kept);
}

static int parse_setting(json_t *settings, char *line, struct error *err)
{
	char *name = text_trim(strsep(&line, "="));

	for (char *c = name; *c; c++)
		*c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
	if (!isalpha((unsigned char)*name) || name[strspn(name, NAME_CHARACTERS)])
		return error_set(err, ERR_USAGE, "expected NAME or NAME=VALUE");
	if (text_starts_with(name, "loose-"))
		name += strlen("loose-");
	bool is_mode = text_starts_with(name, "ssl-mo") || text_starts_with(name, "sslmo");
	if (is_mode && (!line || strcmp(name, "ssl-mode") != 0))
		return error_set(err, ERR_USAGE, "expected ssl-mode=MODE");
	json_object_set_new(settings, name, line ? unquote_value(text_trim(line)) : json_true());
	return 0;
}

static int parse_group(char *line, enum group *group, struct error *err)
{
	static const char *const names[] = {"client", "client-server", "client-mariadb",
					    "diffsync"};
	size_t length = strcspn(line, "]");

	if (!line[length] || (line[length + 1] && !strchr(";", *text_trim(line + length + 1))))
		return error_set(err, ERR_USAGE, "expected [GROUP] alone on the line");
	line[length] = '\0';
	const char *name = text_trim(line + 1);
	*group = GROUP_OTHER;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			*group = GROUP_CLIENT;
	return 0;
}

// NOLINTBEGIN(misc-no-recursion): DB_MYSQL_MAX_INCLUDE_DEPTH bounds it.
static int read_file(json_t *settings, const char *path, int depth, struct error *err)
{
	struct buf text = {0};
	int rc = io_read_file(path, &text, MAX_FILE_SIZE, err);

	if (rc == 0 &&
	    db_mysql_parse_option_file(settings, buf_get_text(&text), text.length, depth, err) < 0)
		rc = error_wrap(err, "'%s'", path);
	buf_release(&text);
	return rc;
}

static int has_cnf_extension(const struct dirent *entry)
{
	const char *extension = strrchr(entry->d_name, '.');

	return extension && strcmp(extension, ".cnf") == 0;
}

static int read_directory(json_t *settings, const char *directory, int depth, struct error *err)
{
	struct dirent **entries;
	int count = scandir(directory, &entries, has_cnf_extension, alphasort), rc = 0;

	if (count < 0)
		return error_set_errno(err, "cannot list '%s'", directory);
	for (int i = 0; i < count; i++) {
		char *path = xasprintf("%s/%s", directory, entries[i]->d_name);

		if (rc == 0)
			rc = read_file(settings, path, depth, err);
		free(path);
		free(entries[i]);
	}
	free(entries);
	return rc;
}

static int parse_directive(json_t *settings, char *line, int depth, struct error *err)
{
	const char *directive = strsep(&line, " \t");
	bool is_directory = strcmp(directive, "!includedir") == 0;

	if (!line || (!is_directory && strcmp(directive, "!include") != 0))
		return error_set(err, ERR_USAGE, "expected !include FILE or !includedir DIRECTORY");
	if (depth >= DB_MYSQL_MAX_INCLUDE_DEPTH)
		return error_set(err, ERR_USAGE, "includes are nested more than %d deep",
				 DB_MYSQL_MAX_INCLUDE_DEPTH);
	if (is_directory)
		return read_directory(settings, text_trim(line), depth + 1, err);
	return read_file(settings, text_trim(line), depth + 1, err);
}

static int parse_line(json_t *settings, char *line, enum group *group, int depth, struct error *err)
{
	line = text_trim(line + get_bom_length(line, strlen(line)));
	if (strchr(line, '\r'))
		return error_set(err, ERR_USAGE,
				 "lines end in a bare carriage return, not LF or CRLF");
	if (*line == '!')
		return parse_directive(settings, line, depth, err);
	strip_comment(line);
	if (!*line || *line == ';')
		return 0;
	if (*line == '[')
		return parse_group(text_trim(line), group, err);
	if (*group == GROUP_CLIENT)
		return parse_setting(settings, line, err);
	/* An invisible character before "[client]" must not make it a setting of another group. */
	if (*group == GROUP_NONE || (unsigned char)*line > '~')
		return error_set(err, ERR_USAGE, "expected a [GROUP] line, such as [client]");
	return 0;
}

int db_mysql_parse_option_file(json_t *settings, const char *text, size_t length, int depth,
			       struct error *err)
{
	if (memchr(text, '\0', length))
		return error_set(err, ERR_USAGE,
				 "the text has NUL bytes, as UTF-16 does; save it as UTF-8");
	char *copy = xstrndup(text, length), *rest = copy;
	enum group group = GROUP_NONE;
	int rc = 0;

	for (size_t number = 1; rc == 0 && rest; number++)
		if (parse_line(settings, strsep(&rest, "\n"), &group, depth, err) < 0)
			rc = error_wrap(err, "line %zu", number);
	free(copy);
	return rc;
}
// NOLINTEND(misc-no-recursion)

json_t *db_mysql_read_option_file(struct error *err)
{
	char *path = get_home_path(".my.cnf");
	json_t *settings = json_object();
	int rc = path && access(path, F_OK) == 0 ? read_file(settings, path, 0, err) : 0;

	free(path);
	if (rc == 0)
		return settings;
	json_decref(settings);
	return NULL;
}
