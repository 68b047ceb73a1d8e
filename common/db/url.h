/* Database URLs: scheme://user:password@host:port/database?name=value&... */
#pragma once
#include "base/error.h"
#include "base/list.h"

#define DB_URL_VARIABLE "DIFFSYNC_DB_URL"

/* Starts as {0}. The parts are decoded, and NULL where the URL has none. */
struct db_url {
	char *user, *password, *host, *database;
	int port;
	struct list parameters; /* name, value, name, value */
};

/* Rejects a URL in which part of a password could be parsed as a component that is printed. */
MUST_CHECK int db_url_validate(const char *text, struct error *err);
MUST_CHECK int db_url_parse(struct db_url *url, const char *text, struct error *err);
/* Overwrites the secrets in a command-line argument, so that `ps` stops showing them. */
void db_url_hide_password(char *text);
/* A copy of the command line's URL, whose secrets are then overwritten there; or, if that is NULL,
 * of DB_URL_VARIABLE. Free it. Returns NULL if there is neither. */
char *db_url_resolve(const char *argument, struct error *err);
void db_url_release(struct db_url *url);
