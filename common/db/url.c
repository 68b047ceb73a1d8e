#include "db/url.h"

#include "base/buf.h"
#include "base/memory.h"
#include "base/number.h"

#include <ctype.h>

static const char *skip_scheme(const char *text)
{
	const char *separator = strstr(text, "://");

	return separator ? separator + 3 : text;
}

/* As in libpq, the user's part ends at the first '@', unless a '/' comes first. */
static const char *skip_user_info(const char *text)
{
	size_t length = strcspn(text, "@/");

	return text[length] == '@' ? text + length + 1 : text;
}

static int reject_url(const char *reason, struct error *err)
{
	error_set(err, ERR_USAGE, "the database URL %s", reason);
	return error_add_hint(
		err, "in a user name or password write @ as %%40, / as %%2F and %% as %%25, "
		     "or give the password in PGPASSWORD or MYSQL_PWD");
}

int db_url_validate(const char *text, struct error *err)
{
	const char *rest = skip_user_info(skip_scheme(text));
	const char *stray = strchr(rest, '@'), *query = strchr(rest, '?');

	if (stray && !(query && query < stray && memchr(query, '=', (size_t)(stray - query))))
		return reject_url("has an '@' or '/' where its host should be", err);
	for (const char *at = text; (at = strchr(at, '%')); at++)
		if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]) ||
		    strncmp(at, "%00", 3) == 0)
			return reject_url("has a '%' that is no escape", err);
	return 0;
}

/* Decodes up to the first of `stops`, and leaves `*at` there. Returns NULL for nothing. */
static char *parse_component(const char **at, const char *delimiters)
{
	const char *end = *at + strcspn(*at, delimiters);
	struct buf part = {0};

	for (const char *p = *at; p < end; p++) {
		if (*p == '%') {
			buf_add_char(&part, (char)strtol((char[]){p[1], p[2], 0}, NULL, 16));
			p += 2;
		} else {
			buf_add_char(&part, *p);
		}
	}
	*at = end;
	return part.length ? buf_detach(&part) : NULL;
}

static bool skip_char(const char **at, char c)
{
	bool found = **at == c;

	*at += found;
	return found;
}

static int parse_address(struct db_url *url, const char **at, struct error *err)
{
	bool is_bracketed = skip_char(at, '[');
	int64_t port;

	url->host = parse_component(at, is_bracketed ? "]" : ":/?");
	if (is_bracketed && !skip_char(at, ']'))
		return reject_url("has a '[' without its ']'", err);
	if (!skip_char(at, ':'))
		return 0;
	size_t length = strcspn(*at, "/?");
	if (!parse_int64(*at, length, &port) || port < 1 || port > 65535)
		return reject_url("has a port that is not a number from 1 to 65535", err);
	url->port = (int)port;
	*at += length;
	return 0;
}

int db_url_parse(struct db_url *url, const char *text, struct error *err)
{
	const char *at = skip_scheme(text);

	if (db_url_validate(text, err) < 0)
		return -1;
	if (skip_user_info(at) != at) {
		url->user = parse_component(&at, ":@");
		url->password = skip_char(&at, ':') ? parse_component(&at, "@") : NULL;
		skip_char(&at, '@');
	}
	if (parse_address(url, &at, err) < 0)
		return -1;
	url->database = skip_char(&at, '/') ? parse_component(&at, "?") : NULL;
	while ((skip_char(&at, '?') || skip_char(&at, '&')) && *at) {
		char *name = parse_component(&at, "=&"),
		     *value = skip_char(&at, '=') ? parse_component(&at, "&") : NULL;
		bool is_complete = name && value;

		if (is_complete) {
			list_append(&url->parameters, name);
			list_append(&url->parameters, value);
		}
		free(name);
		free(value);
		if (!is_complete)
			return reject_url("has a parameter that is not NAME=VALUE", err);
	}
	return *at ? reject_url("has stray text after its host", err) : 0;
}

void db_url_hide_password(char *text)
{
	char *user = text + (skip_scheme(text) - text),
	     *rest = user + (skip_user_info(user) - user);
	char *colon = memchr(user, ':', (size_t)(rest - user));

	if (colon)
		memset(colon + 1, 'x', (size_t)(rest - colon - 2));
	while ((rest = strstr(rest, "password="))) {
		rest += strlen("password=");
		memset(rest, 'x', strcspn(rest, "&"));
	}
}

char *db_url_resolve(const char *argument, struct error *err)
{
	const char *text = argument ? argument : getenv(DB_URL_VARIABLE);

	if (!text || !*text) {
		error_set(err, ERR_USAGE,
			  "give the database's URL, as an argument or in " DB_URL_VARIABLE);
		error_add_hint(err, "for example: postgres://user@host:5432/database");
		return NULL;
	}
	char *copy = xstrdup(text);
	if (argument)
		db_url_hide_password((char *)argument); /* argv is ours to change */
	return copy;
}

void db_url_release(struct db_url *url)
{
	free(url->user);
	free(url->password);
	free(url->host);
	free(url->database);
	list_release(&url->parameters);
	*url = (struct db_url){0};
}
