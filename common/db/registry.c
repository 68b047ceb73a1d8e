#include "db/registry.h"

#include "base/memory.h"
#include "base/text.h"
#include "db/mysql/driver.h"
#include "db/postgres/driver.h"
#include "db/url.h"

/* A new database is one more driver here. */
static const struct {
	const char *scheme;
	const struct db_driver *driver;
} schemes[] = {
	{"postgres://", &postgres_driver},
	{"postgresql://", &postgres_driver},
	{"mysql://", &db_mysql_driver},
	{"mariadb://", &db_mysql_driver},
};

const char *db_get_scheme(size_t index)
{
	return index < ARRAY_LENGTH(schemes) ? schemes[index].scheme : NULL;
}

struct db *db_connect(const char *url, const struct db_options *options, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(schemes); i++)
		if (text_starts_with(url, schemes[i].scheme))
			return db_url_validate(url, err) < 0
				       ? NULL
				       : schemes[i].driver->connection->connect(url, options, err);
	struct buf known = {0};

	for (size_t i = 0; i + 1 < ARRAY_LENGTH(schemes); i++)
		buf_printf(&known, "%s%s", i ? ", " : "", schemes[i].scheme);
	buf_printf(&known, " or %s", schemes[ARRAY_LENGTH(schemes) - 1].scheme);
	error_set(err, ERR_USAGE, "the database URL must start with %s", buf_get_text(&known));
	buf_release(&known);
	error_add_hint(err, "for example: postgres://user@host:5432/database");
	return NULL;
}
