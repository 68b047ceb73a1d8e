/* The options of `in:` that say how to reach the database. */
#include "db/url.h"
#include "translation.h"

enum plugin_type { PLUGIN_POSTGRESQL, PLUGIN_MYSQL, PLUGIN_JDBC };

#define OWN_TIMEOUT "see db-extract --timeout"

static const struct known_option driver_options[] = {
	{"connectTimeout loginTimeout socketTimeout tcpKeepAlive", IGNORED, OWN_TIMEOUT},
	{"characterEncoding useUnicode characterSetResults connectionCollation charSet", IGNORED,
	 "text arrives as UTF-8"},
	{"useCursorFetch defaultFetchSize defaultRowFetchSize useCompression useServerPrepStmts "
	 "prepareThreshold autoReconnect netTimeoutForStreamingResults readOnly logLevel "
	 "loggerLevel allowPublicKeyRetrieval enabledTLSProtocols useLegacyDatetimeCode",
	 IGNORED, "the option tunes the JDBC driver"},
	{"tinyInt1isBit yearIsDateType", IGNORED, "a new table gets an integer"},
	{"zeroDateTimeBehavior", IGNORED, "the all-zero date becomes NULL"},
	{0},
};

struct jdbc_connection {
	struct translation *t;
	struct section driver; /* the JDBC driver's properties */
	const char *host, *port, *user, *database;
	struct buf parameters;
};

static const char *get_or_default(const char *text, const char *fallback)
{
	return text ? text : fallback;
}

static void add_parameter(struct jdbc_connection *c, const char *name, const char *value)
{
	if (value)
		buf_printf(&c->parameters, "%c%s=%s", c->parameters.length ? '&' : '?', name,
			   deferred_escape_url(c->t->pool, value));
}

static const char *copy_url_part(struct jdbc_connection *c, const char *part)
{
	return part ? pool_copy_text(c->t->pool, part, strlen(part)) : NULL;
}

static void read_jdbc_url(struct jdbc_connection *c)
{
	struct translation *t = c->t;
	const char *text = get_or_default(pop_text(t, t->in, "url"), "");
	int kind = find_word_index("jdbc:postgresql: jdbc:mysql: jdbc:mariadb:",
				   pool_copy_text(t->pool, text, strcspn(text, "/")));
	struct db_url url = {0};
	struct error ignored;

	t->is_postgres = kind == 0;
	if (kind < 0 || !strstr(text, "://") || db_url_parse(&url, text, &ignored) < 0)
		add_error(
			t, t->in, "url",
			"use the syntax jdbc:postgresql://HOST:PORT/DATABASE, or with jdbc:mysql:");
	c->host = copy_url_part(c, url.host);
	c->port = url.port ? pool_printf(t->pool, "%d", url.port) : NULL;
	c->database = copy_url_part(c, url.database);
	c->user = copy_url_part(c, url.user);
	t->password = copy_url_part(c, url.password);
	for (size_t i = 0; i + 1 < url.parameters.count; i += 2)
		json_object_set_new(c->driver.members, url.parameters.items[i],
				    json_string(url.parameters.items[i + 1]));
	db_url_release(&url);
}

static void read_address(struct jdbc_connection *c)
{
	struct translation *t = c->t;

	c->host = get_or_default(pop_text(t, t->in, "host"), c->host);
	c->port = get_or_default(pop_text(t, t->in, "port"), c->port);
	c->database = get_or_default(pop_text(t, t->in, "database"), c->database);
	c->user = get_or_default(pop_text(t, c->driver, "user"), c->user);
	c->user = get_or_default(pop_text(t, t->in, "user"), c->user);
	t->password = get_or_default(pop_text(t, c->driver, "password"), t->password);
	t->password = get_or_default(pop_text(t, t->in, "password"), t->password);
	if (!c->host)
		add_error(t, t->in, "host", "the option is missing");
	else if (strpbrk(c->host, "@/?;"))
		add_error(t, t->in, "host", "the value must be only a host name or address");
	if (!c->database)
		add_error(t, t->in, "database", "the option is missing");
	else if (strchr(c->database, '?'))
		add_error(t, t->in, "database", "move what follows its '?' to in.options");
}

static void translate_password(struct translation *t)
{
	const char *variable = t->is_postgres ? "PGPASSWORD" : "MYSQL_PWD";
	const struct deferred_value *deferred = deferred_find_value(t->pool, t->password);

	/* Its default, if it has one, is a password too. */
	if (deferred && deferred->variable)
		buf_printf(&t->extract_environment, "%s=\"$%s\" ", variable, deferred->variable);
	else if (t->password)
		add_comment(t, t->in, "password",
			    pool_printf(t->pool, "not copied; set %s, or use %s", variable,
					t->is_postgres ? "~/.pgpass" : "~/.my.cnf"));
}

static void add_search_path(struct jdbc_connection *c, const char *path)
{
	struct deferred_pool *pool = c->t->pool;

	/* The server splits its options at spaces. */
	path = pool_replace_text(pool, pool_replace_text(pool, path, "\\", "\\\\"), " ", "\\ ");
	add_parameter(c, "options", pool_printf(pool, "-csearch_path=%s", path));
}

static void add_postgres_parameters(struct jdbc_connection *c)
{
	static const char *const files[] = {"sslrootcert", "sslcert", "sslkey"};
	struct translation *t = c->t;
	bool ssl = pop_flag(t, t->in, "ssl"), verifies = pop_flag(t, c->driver, "ssl");
	const char *factory = pop_text(t, c->driver, "sslfactory");
	const char *mode = ssl ? "require" : NULL;
	const char *path = pop_text(t, c->driver, "currentSchema");

	if (verifies)
		mode = "verify-full";
	if (factory && strstr(factory, "NonValidatingFactory"))
		mode = "require";
	else if (factory)
		add_error(t, c->driver, "sslfactory", "give sslmode and sslrootcert instead");
	add_parameter(c, "sslmode", get_or_default(pop_text(t, c->driver, "sslmode"), mode));
	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		add_parameter(c, files[i], pop_text(t, c->driver, files[i]));
	const char *name = pop_text(t, c->driver, "ApplicationName");
	add_parameter(c, "application_name",
		      get_or_default(pop_text(t, t->in, "application_name"), name));
	add_parameter(c, "connect_timeout", pop_text(t, t->in, "connect_timeout"));
	bool has_sql = json_get_member(t->in.members, "query") ||
		       json_get_member(t->in.members, "where") ||
		       json_get_member(t->in.members, "select");
	if (t->schema && has_sql && strcmp(t->schema, "public") != 0)
		path = pool_printf(t->pool, "\"%s\"",
				   pool_replace_text(t->pool, t->schema, "\"", "\"\""));
	if (path)
		add_search_path(c, path);
}

static void add_mysql_parameters(struct jdbc_connection *c)
{
	struct translation *t = c->t;
	enum { SSL_VERIFY = 4 }; /* the choices after this one enable SSL */
	int ssl = pop_choice(t, t->in, "ssl", "disable false no off verify enable true yes on");
	bool is_requested = pop_flag(t, c->driver, "useSSL");
	bool is_required = pop_flag(t, c->driver, "requireSSL");
	bool verifies = pop_flag(t, c->driver, "verifyServerCertificate") || ssl == SSL_VERIFY;
	const char *mode = ssl > SSL_VERIFY || is_requested || is_required ? "REQUIRED" : NULL;
	const char *zone = pop_text(t, c->driver, "serverTimezone");

	if (verifies)
		mode = "VERIFY_CA";
	add_parameter(c, "ssl-mode", get_or_default(pop_text(t, c->driver, "sslMode"), mode));
	if (zone && !is_jvm_zone(t, zone))
		add_error(t, c->driver, "serverTimezone",
			  "Embulk read zoneless times in this zone, so give it as --timezone");
}

static const char *build_url(struct jdbc_connection *c)
{
	struct deferred_pool *pool = c->t->pool;
	bool is_ipv6 = strchr(c->host, ':') != strrchr(c->host, ':') && *c->host != '[';

	return pool_printf(pool, "%s://%s%s%s%s%s%s%s/%s%s",
			   c->t->is_postgres ? "postgres" : "mysql",
			   deferred_escape_url(pool, get_or_default(c->user, "")),
			   c->user ? "@" : "", is_ipv6 ? "[" : "", c->host, is_ipv6 ? "]" : "",
			   c->port ? ":" : "", get_or_default(c->port, ""),
			   deferred_escape_url(pool, c->database), buf_get_text(&c->parameters));
}

void translate_connection(struct translation *t)
{
	struct jdbc_connection c = {.t = t, .driver = pop_section(t, t->in, "options")};
	int type = pop_choice(t, t->in, "type", "postgresql mysql jdbc");

	t->is_postgres = type == PLUGIN_POSTGRESQL;
	if (type == PLUGIN_JDBC)
		read_jdbc_url(&c);
	t->schema = pop_text(t, t->in, "schema");
	read_address(&c);
	translate_password(t);
	if (t->is_postgres)
		add_postgres_parameters(&c);
	else
		add_mysql_parameters(&c);
	check_remaining_options(t, c.driver, driver_options);
	if (c.host && c.database)
		buf_printf(&t->extract, " %s", deferred_quote_word(t->pool, build_url(&c)));
	buf_release(&c.parameters);
}
