/* Shared by the files of the PostgreSQL driver, and by nothing else. */
#pragma once
#include "base/buf.h"
#include "db/scan.h"

#include <libpq-fe.h>

#define POSTGRES_MICROS(time) "(extract(epoch FROM " time ") * 1000000)::int8"

/* How a column's values arrive in a binary COPY. The last four are converted by the server. */
enum postgres_wire_type {
	PG_BOOL,
	PG_INT2,
	PG_INT4,
	PG_INT8,
	PG_OID,
	PG_FLOAT4,
	PG_FLOAT8,
	PG_NUMERIC,
	PG_TEXT,
	PG_UUID,
	PG_BYTEA,
	PG_JSONB,
	PG_DATE,
	PG_TIME,
	PG_TIMESTAMP,
	PG_ARRAY, /* of `element_wire_type`, which is one of those before PG_BYTEA */
	PG_MONEY,
	PG_MONEY_ARRAY,
	PG_AS_JSON,
	PG_AS_TEXT,
};

struct postgres {
	struct db base;
	PGconn *conn;
	enum db_value_kind text_kind;
	int64_t idle_time; /* how long the server has sent nothing */
	/* Of the COPY in progress. */
	const struct db_columns *columns;
	struct buf *formatted; /* for each column, text that had to be made here */
	struct buf element;    /* the same for an element of an array */
	char *message;
	uint64_t rows, bytes;
	bool saw_header, saw_trailer;
};

static inline struct postgres *postgres_get_connection(struct db *db)
{
	return (struct postgres *)db;
}

/* Waits a little for more from the server, and consumes it. Call it in a loop. */
MUST_CHECK int postgres_receive(struct postgres *pg, struct error *err);
/* The next result of the statement in progress. Returns NULL if that failed. */
PGresult *postgres_read_result(struct postgres *pg, struct error *err);
/* Runs one statement: to its end, or to the start of its COPY data. */
PGresult *postgres_execute(struct postgres *pg, const char *sql, struct error *err);
int postgres_run_query(struct db *db, const char *sql, struct db_result *result, struct error *err);
/* Sets `err` to a message of libpq, joined into one line. */
void postgres_set_error(struct error *err, enum error_kind kind, const char *text);
int postgres_set_connection_error(struct postgres *pg, struct error *err);
/* A quoted string, to free. */
char *postgres_quote_literal(const char *text);

/* Starts a query in which `tree` holds the object ids of the table %s and all below it. */
#define POSTGRES_TREE_SQL                                                                          \
	"WITH RECURSIVE tree (oid) AS (SELECT %s::regclass::oid UNION "                            \
	"SELECT inhrelid FROM pg_catalog.pg_inherits JOIN tree ON inhparent = tree.oid) "

/* What this transaction reads is what it has locked, through views too. */
#define RELATIONS_READ                                                                             \
	"ARRAY(SELECT l.relation FROM pg_catalog.pg_locks l WHERE pid = pg_catalog.pg_backend_pid())"

extern const struct db_driver postgres_driver;
extern const struct db_catalog_ops postgres_catalog_ops;
extern const struct db_listing_ops postgres_listing_ops;
extern const struct db_scan_ops postgres_scan_ops;
extern const struct db_activity_ops postgres_activity_ops;
extern const struct db_xmin_ops postgres_xmin_ops;

int postgres_describe_query(struct db *db, const char *sql, struct db_columns *columns,
			    struct error *err);
/* Decodes one tuple of the COPY in progress. Returns 1 or -1. */
int postgres_decode_row(struct postgres *pg, const char *at, const char *end,
			struct db_value *values, size_t *length, struct error *err);
