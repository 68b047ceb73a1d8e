/* PostgreSQL: rows from a binary COPY, which costs the server much less than text does. */
#include "base/memory.h"
#include "db/postgres/driver.h"
#include "db/socket.h"

#include <inttypes.h>
#include <stdio.h>

#define COPY_HEADER_BYTES 19
#define SERVER_START_SQL POSTGRES_MICROS("pg_catalog.pg_postmaster_start_time()")

/* Appends the expression that converts `name` to the column's wire type. */
static void add_conversion(struct buf *sql, const struct db_column *column, const char *name)
{
	if (column->wire_type == PG_MONEY)
		buf_printf(sql, "%s::numeric", name);
	else if (column->wire_type == PG_MONEY_ARRAY)
		buf_printf(sql, "pg_catalog.to_json(%s::numeric[])", name);
	else if (column->wire_type == PG_AS_JSON)
		buf_printf(sql, "pg_catalog.to_json(%s)", name);
	/* A cast to text is not always the type's own text, and a row of NULLs "IS NULL". */
	else if (column->wire_type == PG_AS_TEXT)
		buf_printf(
			sql,
			"CASE pg_catalog.num_nulls(%s) WHEN 0 THEN pg_catalog.format('%%s', %s) END",
			name, name);
	else
		buf_add_text(sql, name);
}

/* An error can follow any number of good rows, so only the statement's final status ends them. */
static int confirm_end(struct postgres *pg, struct error *err)
{
	PGresult *result = postgres_read_result(pg, err);

	if (!result)
		return -1;
	uint64_t sent = strtoull(PQcmdTuples(result), NULL, 10);
	PQclear(result);
	if (pg->saw_trailer && sent == pg->rows)
		return 0;
	return error_set(err, ERR_FAILED,
			 "the server sent %" PRIu64 " rows, but %" PRIu64 " arrived", sent,
			 pg->rows);
}

/* Returns the length of the next message, 0 after the last, or -1. */
static int read_message(struct postgres *pg, struct error *err)
{
	int length;

	PQfreemem(pg->message);
	for (int attempt = 0; (length = PQgetCopyData(pg->conn, &pg->message, 1)) == 0; attempt++) {
		/* Usually the socket has more already. If not, let a large result accumulate. */
		if (attempt == 1 && pg->bytes > LOW_WATER_MARK_BYTES)
			socket_wait_for_low_water_mark(PQsocket(pg->conn));
		if (attempt > 0 && postgres_receive(pg, err) < 0)
			return -1;
		if (attempt == 0 && !PQconsumeInput(pg->conn))
			return postgres_set_connection_error(pg, err);
	}
	if (length < 0)
		return length == -1 ? confirm_end(pg, err) : postgres_set_connection_error(pg, err);
	pg->bytes += (uint64_t)length;
	pg->idle_time = 0;
	return length;
}

static int read_row(struct db *db, struct db_value *values, size_t *length, struct error *err)
{
	struct postgres *pg = postgres_get_connection(db);
	int size;

	while ((size = read_message(pg, err)) > 0) {
		const char *at = pg->message + (pg->saw_header ? 0 : COPY_HEADER_BYTES);
		const char *end = pg->message + size;

		pg->saw_header = true;
		if (end - at != 2 || memcmp(at, "\xff\xff", 2) != 0)
			return postgres_decode_row(pg, at, end, values, length, err);
		pg->saw_trailer = true;
	}
	return size;
}

static int start_scan(struct db *db, const char *sql, const struct db_columns *columns,
		      struct error *err)
{
	struct postgres *pg = postgres_get_connection(db);
	struct buf copy = {0}, names = {0};

	/* Columns are referenced by index, since a query's names need not be unique. */
	buf_add_text(&copy, DB_READER_TAG "COPY (SELECT ");
	for (size_t i = 0; i < columns->count; i++) {
		char name[32];

		snprintf(name, sizeof(name), "c%zu", i + 1);
		buf_printf(&names, "%s%s", i ? ", " : "", name);
		buf_add_text(&copy, i ? ", " : "");
		add_conversion(&copy, &columns->items[i], name);
	}
	buf_printf(&copy, " FROM (%s\n) AS q (%s)) TO STDOUT (FORMAT binary)", sql,
		   buf_get_text(&names));
	PGresult *result = postgres_execute(pg, buf_get_text(&copy), err);
	buf_release(&copy);
	buf_release(&names);
	if (!result)
		return -1;
	bool is_copy = PQresultStatus(result) == PGRES_COPY_OUT && PQbinaryTuples(result);
	PQclear(result);
	if (!is_copy)
		return error_set(err, ERR_FAILED, "the server did not start a binary COPY");
	pg->columns = columns;
	if (!pg->formatted)
		pg->formatted = xcalloc(columns->count, sizeof(*pg->formatted));
	pg->rows = pg->bytes = 0;
	pg->saw_header = pg->saw_trailer = false;
	return 0;
}

/* Snapshot names repeat between servers, so the server's start time must match too. */
static int import_snapshot(struct db *worker, const char *name, int64_t server_start,
			   struct error *err)
{
	int64_t worker_server_start;

	if (db_query(worker, NULL, err, "SET TRANSACTION SNAPSHOT '%s'", name) < 0) {
		if (err->kind != ERR_FAILED)
			return -1;
		error_wrap(err, DB_OTHER_SERVER_MESSAGE);
		return 0;
	}
	if (db_select_time(worker, SERVER_START_SQL, &worker_server_start, err) < 0)
		return -1;
	if (worker_server_start == server_start)
		return 1;
	error_set(err, ERR_FAILED, DB_OTHER_SERVER_MESSAGE);
	return 0;
}

static int share_snapshot(struct db *db, const struct db_table *table, struct db **workers,
			  size_t count, struct error *err)
{
	struct db_result r;
	int rc = 1;

	(void)table;
	if (db_query(db, &r, err, "SELECT pg_catalog.pg_export_snapshot(), " SERVER_START_SQL) < 0)
		return -1;
	for (size_t i = 0; rc > 0 && i < count; i++)
		rc = import_snapshot(workers[i], db_get_cell(&r, 0, 0), db_get_cell_int(&r, 0, 1),
				     err);
	db_result_release(&r);
	return rc;
}

const struct db_scan_ops postgres_scan_ops = {
	.describe = postgres_describe_query,
	.share_snapshot = share_snapshot,
	.start = start_scan,
	.read_row = read_row,
};
