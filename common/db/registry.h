/* The drivers, by URL scheme. */
#pragma once
#include "db/connection.h"

/* The start of each kind of URL, such as "postgres://", and then NULL. */
const char *db_get_scheme(size_t index);
/* Picks the driver by the URL's scheme. Returns NULL on failure. No message repeats the URL.
 * From then on SIGINT and SIGTERM are errors, so that closing can cancel the query. */
struct db *db_connect(const char *url, const struct db_options *options, struct error *err);
