/* PostgreSQL: the connection, its settings, and statements that can be interrupted. */
#include "db/postgres/driver.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "cli/log.h"
#include "db/dialect.h"
#include "db/socket.h"

#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT_OF(number) #number
#define NUMBER_TEXT(macro) TEXT_OF(macro)
#define CANCEL_SECONDS 5

/* Whatever the server's defaults, text forms are these and a slow reader is not cut off. They are
 * local to the transaction, since a pooler may hand the session on. lc_monetary stays: it says
 * what the stored number of a money value means. */
static const char settings[] =
	"SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD';"
	"SET LOCAL IntervalStyle = postgres; SET LOCAL bytea_output = hex;"
	"SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on;"
	"SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;"
	"SET LOCAL gin_fuzzy_search_limit = 0; SET LOCAL transform_null_equals = off;"
	"SET LOCAL array_nulls = on; SET LOCAL quote_all_identifiers = off; SET LOCAL jit = off;";

static void cancel_query(struct postgres *pg)
{
	PGcancel *request = PQgetCancel(pg->conn);
	char ignored[256];

	/* PQcancel() has no time limit, and a frozen server never answers it. */
	pid_t child = request ? fork() : -1;
	if (child == 0) {
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			close(fd);
		alarm(CANCEL_SECONDS);
		_exit(!PQcancel(request, ignored, sizeof(ignored)));
	}
	if (child > 0)
		waitpid(child, NULL, 0);
	PQfreeCancel(request);
}

static void close_connection(struct db *db)
{
	struct postgres *pg = postgres_get_connection(db);
	struct error ignored;

	if (PQtransactionStatus(pg->conn) == PQTRANS_ACTIVE) {
		cancel_query(pg);
	} else if (PQtransactionStatus(pg->conn) == PQTRANS_INTRANS) {
		/* A pooler drops a server connection that is left in a transaction. */
		db->options.timeout = CANCEL_SECONDS * SECOND;
		PQclear(postgres_execute(pg, "ROLLBACK", &ignored));
	}
	for (size_t i = 0; pg->formatted && i < pg->columns->count; i++)
		buf_release(&pg->formatted[i]);
	free(pg->formatted);
	buf_release(&pg->element);
	PQfreemem(pg->message);
	PQfinish(pg->conn);
	free(pg);
}

static void log_notice(void *unused, const char *message)
{
	(void)unused;
	log_verbose("the server says: %.*s", (int)strcspn(message, "\n"), message);
}

static int begin_transaction(struct postgres *pg, struct error *err)
{
	const char *encoding = PQparameterStatus(pg->conn, "server_encoding");
	/* Such a server stores any bytes. Checking them here lets a message name the row. */
	bool is_unchecked = encoding && strcmp(encoding, "SQL_ASCII") == 0;
	const struct db_options *options = &pg->base.options;
	struct buf sql = {0};

	buf_printf(&sql,
		   DB_READER_TAG
		   "BEGIN ISOLATION LEVEL %s READ ONLY; %s SET LOCAL row_security = %s;",
		   options->is_worker_connection ? "REPEATABLE READ" : "READ COMMITTED", settings,
		   options->allow_row_security ? "on" : "off");
	if (is_unchecked)
		buf_add_text(&sql, "SET LOCAL client_encoding = SQL_ASCII;");
	if (PQserverVersion(pg->conn) >= 170000)
		buf_add_text(&sql, "SET LOCAL transaction_timeout = 0;");
	if (db_get_lock_timeout(&pg->base))
		buf_printf(&sql, "SET LOCAL lock_timeout = %" PRId64 ";",
			   MIN(db_get_lock_timeout(&pg->base) / MILLISECOND, INT32_MAX));
	int sent = PQsendQuery(pg->conn, buf_get_text(&sql));
	buf_release(&sql);
	pg->text_kind = is_unchecked ? DB_TEXT : DB_UTF8;
	if (!sent)
		return postgres_set_connection_error(pg, err);
	PGresult *result = postgres_read_result(pg, err);
	PQclear(result);
	return result ? 0 : -1;
}

static int reject_connection(struct postgres *pg, struct error *err)
{
	/* libpq gives no SQLSTATE here, only a message. */
	static const char *const transient_errors[] = {
		"Connection refused", "timeout expired", "timed out", "the database system is",
		"too many", "closed the connection", "Temporary failure", "No route",
		"remaining connection slots",
		/* pgbouncer */
		"no more connections allowed", "query_wait_timeout",
		"server login has been failing"};
	const char *message = PQerrorMessage(pg->conn);

	postgres_set_error(err, ERR_FAILED, message);
	for (size_t i = 0; i < ARRAY_LENGTH(transient_errors); i++)
		if (strstr(message, transient_errors[i]))
			err->kind = ERR_RETRY;
	if (PQconnectionNeedsPassword(pg->conn) || strstr(message, "password authentication"))
		error_add_hint(err, "the password comes from the URL, PGPASSWORD or ~/.pgpass");
	return error_wrap(err, "cannot connect to PostgreSQL");
}

static struct db *open_connection(const char *url, const struct db_options *options,
				  struct error *err)
{
	/* The URL overrides what stands before it here, and not what follows. */
	const char *const names[] = {"connect_timeout",		  "keepalives_idle",
				     "keepalives_interval",	  "keepalives_count",
				     "fallback_application_name", "dbname",
				     "client_encoding",		  NULL};
	const char *const values[] = {getenv("PGCONNECT_TIMEOUT") ? NULL
								  : NUMBER_TEXT(CONNECT_SECONDS),
				      NUMBER_TEXT(KEEPALIVE_IDLE_SECONDS),
				      NUMBER_TEXT(KEEPALIVE_INTERVAL_SECONDS),
				      NUMBER_TEXT(KEEPALIVE_PROBES),
				      "diffsync",
				      url,
				      "UTF8",
				      NULL};
	char *error_message = NULL;
	PQconninfoOption *parsed = PQconninfoParse(url, &error_message);

	PQconninfoFree(parsed);
	if (!parsed) {
		/* Most of these messages quote the URL, password and all. */
		bool is_safe =
			error_message &&
			strstr(error_message, "invalid URI query parameter: ") == error_message;

		postgres_set_error(err, ERR_USAGE,
				   is_safe ? error_message : "the syntax is invalid");
		error_wrap(err, "cannot use the database URL");
		error_add_hint(
			err, "for example: postgres://user@host:5432/database?sslmode=verify-full");
		PQfreemem(error_message);
		return NULL;
	}
	struct postgres *pg = xcalloc(1, sizeof(*pg));
	pg->base = (struct db){&postgres_driver, *options};
	pg->conn = require_allocation(PQconnectdbParams(names, values, 1));
	PQsetNoticeProcessor(pg->conn, log_notice, NULL);
	interrupt_catch();
	int rc = PQstatus(pg->conn) == CONNECTION_OK ? begin_transaction(pg, err)
						     : reject_connection(pg, err);
	if (rc == 0)
		return &pg->base;
	close_connection(&pg->base);
	return NULL;
}

static void add_key_token(struct buf *sql, const struct db_column *column, const char *name)
{
	(void)column;
	buf_add_text(sql, name);
}

/* A literal without a type takes that of what it is compared with. */
static bool add_key_literal(struct buf *sql, const struct db_column *column, const char *token)
{
	(void)column;
	buf_add_quoted(sql, token, '\'');
	return true;
}

static const struct db_connection_ops connection_ops = {
	.connect = open_connection,
	.close = close_connection,
	.query = postgres_run_query,
};

static const struct db_dialect dialect = {
	.name_quote = '"',
	.indexes_row_comparisons = true,
	.never_set_sql = "< '0001-01-01'",
	.add_key_token = add_key_token,
	.add_key_literal = add_key_literal,
};

const struct db_driver postgres_driver = {
	.connection = &connection_ops,
	.dialect = &dialect,
	.catalog = &postgres_catalog_ops,
	.listing = &postgres_listing_ops,
	.scan = &postgres_scan_ops,
	.activity = &postgres_activity_ops,
	.xmin = &postgres_xmin_ops,
};
