/* Keeping users' text as text in URLs and forms. */
#pragma once
#include "base/buf.h"
#include "base/error.h"

/* Percent-encodes every byte but A-Z a-z 0-9 - _ . ~, for one path segment or one value. */
void url_add_escaped(struct buf *url, const char *text);
/* The same, but keeps '/'. */
void url_add_path(struct buf *url, const char *path);
/* Adds "?name=value" or "&name=value". A NULL value adds nothing. */
void url_add_query(struct buf *url, const char *name, const char *value);
/* Adds a field to an application/x-www-form-urlencoded body. A NULL value adds nothing. */
void form_add(struct buf *form, const char *name, const char *value);
/* Undoes form encoding in place: %XX, and '+' for a space. */
void form_decode(char *text);

/* "host" or "host:port", as the Host header has it, or NULL unless `url` is http or https. */
char *url_get_host(const char *url);
/* The URL without its user, password and query, which is fit for messages. To free. */
char *url_redact(const char *url);
/* The endpoint `url` without its final slashes, to free. Fails unless it is http or https;
 * `setting` names where it came from. */
char *url_normalize_endpoint(const char *url, const char *setting, struct error *err);
