/* PostgreSQL: all tables at once. */
#include "db/listing.h"

#include "base/memory.h"
#include "db/postgres/driver.h"

#include <inttypes.h>

#define FIRST_USER_OID "16384"

/* An estimate below 0 means that there is none. Sizes are left to the probes, since
 * pg_relation_size() waits for a table's exclusive lock. */
static const char tables_sql[] =
	"SELECT c.oid, nspname, c.relname, (nspname = 'public')::int, NULL, "
	"sum(part.reltuples::int8) FILTER (WHERE part.reltuples >= 0 AND part.relkind IN ('r', 'm')), "
	"(c.relkind NOT IN ('r', 'p'))::int, (c.relkind IN ('r', 'p', 'm'))::int, "
	"(c.relkind = 'r' AND c.oid IN (SELECT inhparent FROM pg_catalog.pg_inherits))::int, "
	"bool_or(part.oid IN (SELECT srrelid FROM pg_catalog.pg_subscription_rel))::int "
	"FROM pg_catalog.pg_class part JOIN pg_catalog.pg_class c "
	"ON c.oid = CASE WHEN part.relispartition THEN pg_catalog.pg_partition_root(part.oid) ELSE part.oid END "
	"JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace "
	"WHERE part.relkind IN ('r', 'p', 'v', 'm', 'f') "
	"AND nspname <> 'information_schema' AND nspname !~ '^pg_' "
	"AND c.oid NOT IN (SELECT objid FROM pg_catalog.pg_depend WHERE deptype = 'e' "
	"AND classid = 'pg_catalog.pg_class'::regclass) GROUP BY 1, 2, 3, c.relkind ORDER BY 2, 3";

/* From version 18, attnotnull is also set for a NOT VALID constraint. */
static const char columns_sql[] =
	"SELECT attrelid, attname, pg_catalog.format_type(atttypid, atttypmod), "
	"(SELECT description FROM pg_catalog.pg_description WHERE objoid = attrelid "
	"AND classoid = 'pg_catalog.pg_class'::regclass AND objsubid = attnum), "
	"(NOT attnotnull OR (attrelid, attnum) IN (SELECT conrelid, conkey[1] "
	"FROM pg_catalog.pg_constraint WHERE contype = 'n' AND NOT convalidated))::int, "
	"(atttypid IN (1114, 1184))::int, 0 "
	"FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid "
	"WHERE c.oid >= " FIRST_USER_OID " AND relkind IN ('r', 'p', 'v', 'm', 'f') "
	"AND NOT relispartition AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum";

/* The oldest index comes first, so that a new one does not change the key. */
static const char indexes_sql[] =
	"SELECT indrelid, indexrelid, (SELECT attname FROM pg_catalog.pg_attribute "
	"WHERE attrelid = indrelid AND attnum = indkey[n]), indisprimary::int, indisunique::int "
	"FROM pg_catalog.pg_index, pg_catalog.generate_series(0, indnkeyatts - 1) AS n "
	"WHERE indrelid >= " FIRST_USER_OID " AND indisvalid AND indpred IS NULL ORDER BY 1, 2, n";

static char *format_server(struct db *db)
{
	const PGconn *conn = postgres_get_connection(db)->conn;

	return xasprintf("%s:%s/%s", PQhost(conn), PQport(conn), PQdb(conn));
}

/* With xmin as the seed, an update that a later one reverts still changes the hash. */
static void add_row_hash(struct db *db, struct buf *sql, const struct db_table *table)
{
	(void)db;
	(void)table;
	buf_add_text(sql, "pg_catalog.hashtextextended(ROW(t.*)::text COLLATE \"C\", "
			  "t.xmin::text::int8)");
}

static int set_savepoint(struct db *db, int64_t lock_timeout, struct error *err)
{
	if (db_query(db, NULL, err, "SET LOCAL lock_timeout = %" PRId64,
		     lock_timeout / MILLISECOND) < 0)
		return -1;
	return db_query(db, NULL, err, "SAVEPOINT probe");
}

static int roll_back(struct db *db, struct error *err)
{
	struct postgres *pg = postgres_get_connection(db);
	struct error ignored;

	/* A failed statement returns before the server reports that it is ready. */
	if (PQtransactionStatus(pg->conn) == PQTRANS_ACTIVE)
		PQclear(postgres_read_result(pg, &ignored));
	return db_query(db, NULL, err, "ROLLBACK TO SAVEPOINT probe");
}

const struct db_listing_ops postgres_listing_ops = {
	.tables_sql = tables_sql,
	.columns_sql = columns_sql,
	.indexes_sql = indexes_sql,
	.size_function = "pg_catalog.pg_relation_size",
	.format_server = format_server,
	.add_row_hash = add_row_hash,
	.set_savepoint = set_savepoint,
	.roll_back = roll_back,
};
