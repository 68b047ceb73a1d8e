/* PostgreSQL: statements that can be interrupted, and their errors. */
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"
#include "db/postgres/driver.h"
#include "db/socket.h"

#include <poll.h>

#define WAIT_MILLISECONDS 100

/* libpq's messages run over several lines. */
void postgres_set_error(struct error *err, enum error_kind kind, const char *text)
{
	struct buf line = {0};

	for (const char *at = text; *at;) {
		size_t length = strcspn(at, "\n");

		buf_printf(&line, "%s%.*s", at == text ? "" : " ", (int)length, at);
		at += length + strspn(at + length, "\n\t ");
	}
	error_set(err, kind, "%s", buf_get_text(&line));
	buf_release(&line);
}

int postgres_set_connection_error(struct postgres *pg, struct error *err)
{
	postgres_set_error(err, ERR_RETRY, PQerrorMessage(pg->conn));
	return error_wrap(err, "lost the connection");
}

static void describe_failure(struct postgres *pg, const PGresult *result, struct error *err)
{
	/* Connection, rollback (a standby's conflicts), resources, locks, the operator. */
	static const char *const transient_errors[] = {"08", "40", "53", "55P03", "57"};
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
	const char *function = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);

	if (!code || !message) {
		postgres_set_connection_error(pg, err);
		return;
	}
	postgres_set_error(err, ERR_FAILED, message);
	for (size_t i = 0; i < ARRAY_LENGTH(transient_errors); i++)
		if (text_starts_with(code, transient_errors[i]))
			err->kind = ERR_RETRY;
	if (function && strcmp(function, "check_enable_rls") == 0)
		error_add_hint(err,
			       "policies may hide rows: read as a user with BYPASSRLS, or accept "
			       "only the visible rows with --allow-row-security");
	else if (strcmp(code, "42501") == 0)
		error_add_hint(
			err,
			"user %s needs SELECT on the table, and USAGE on its schema: GRANT them, or pg_read_all_data",
			PQuser(pg->conn));
	else if (strcmp(code, "55P03") == 0)
		error_add_hint(err, DB_LOCK_TIMEOUT_HINT);
	else if (strcmp(code, "40001") == 0)
		error_add_hint(err,
			       "run it again; on a standby, hot_standby_feedback = on or a longer "
			       "max_standby_streaming_delay lets long reads finish");
	else if (hint)
		error_add_hint(err, "%s", hint);
}

int postgres_receive(struct postgres *pg, struct error *err)
{
	/* Briefly, since TLS may hold bytes that the socket no longer shows. */
	int ready = interrupt_wait(PQsocket(pg->conn), POLLIN, WAIT_MILLISECONDS, err);
	int64_t timeout = pg->base.options.timeout;

	if (ready < 0)
		return -1;
	pg->idle_time = ready ? 0 : pg->idle_time + WAIT_MILLISECONDS * MILLISECOND;
	if (timeout && pg->idle_time > timeout)
		return error_set_read_timeout(err, timeout);
	return PQconsumeInput(pg->conn) ? 0 : postgres_set_connection_error(pg, err);
}

static int wait_for_result(struct postgres *pg, struct error *err)
{
	while (PQisBusy(pg->conn))
		if (postgres_receive(pg, err) < 0)
			return -1;
	return 0;
}

PGresult *postgres_read_result(struct postgres *pg, struct error *err)
{
	PGresult *last = NULL, *next;

	while (wait_for_result(pg, err) == 0) {
		if (!(next = PQgetResult(pg->conn))) {
			if (!last)
				postgres_set_connection_error(pg, err);
			return last;
		}
		PQclear(last);
		last = next;
		if (PQresultStatus(last) == PGRES_COPY_OUT)
			return last;
		if (PQresultStatus(last) == PGRES_FATAL_ERROR) {
			describe_failure(pg, last, err);
			break;
		}
	}
	PQclear(last);
	return NULL;
}

PGresult *postgres_execute(struct postgres *pg, const char *sql, struct error *err)
{
	/* This form of the protocol takes one statement only, whatever the user's text holds. */
	if (PQsendQueryParams(pg->conn, sql, 0, NULL, NULL, NULL, NULL, 0))
		return postgres_read_result(pg, err);
	postgres_set_connection_error(pg, err);
	return NULL;
}

int postgres_run_query(struct db *db, const char *sql, struct db_result *result, struct error *err)
{
	PGresult *reply = postgres_execute(postgres_get_connection(db), sql, err);

	if (!reply)
		return -1;
	if (result) {
		db_result_init(result, (size_t)PQntuples(reply), (size_t)PQnfields(reply));
		char **cell = result->cells;
		for (int row = 0; row < PQntuples(reply); row++)
			for (int i = 0; i < PQnfields(reply); i++, cell++)
				if (!PQgetisnull(reply, row, i))
					*cell = xstrdup(PQgetvalue(reply, row, i));
	}
	PQclear(reply);
	return 0;
}

char *postgres_quote_literal(const char *text)
{
	struct buf literal = {0};

	buf_add_quoted(&literal, text, '\'');
	return buf_detach(&literal);
}
