/* PostgreSQL: transaction ids as a cursor. */
#include "db/xmin.h"

#include "base/memory.h"
#include "db/postgres/driver.h"

#include <inttypes.h>

/* A row's 32-bit id is comparable over half its range; this leaves a margin. */
#define COMPARABLE_SPAN 2000000000
#define FIRST_NORMAL_XID 3U

static const char tree_sql[] = POSTGRES_TREE_SQL
	"SELECT oid, relkind = 'f' FROM tree JOIN pg_catalog.pg_class USING (oid) ORDER BY oid";

static int list_table_ids(struct db *db, const struct db_table *table, int64_t **ids, size_t *count,
			  struct error *err)
{
	char *name = postgres_quote_literal(table->sql);
	struct db_result r;
	int rc = db_query(db, &r, err, tree_sql, name);

	free(name);
	if (rc < 0)
		return -1;
	*count = r.rows;
	*ids = xcalloc(r.rows + 1, sizeof(**ids));
	for (size_t i = 0; i < r.rows; i++) {
		(*ids)[i] = db_get_cell_int(&r, i, 0);
		if (db_cell_equals(&r, i, 1, "t"))
			rc = error_set(err, ERR_USAGE,
				       "a partition is a foreign table, which has no xmin");
	}
	db_result_release(&r);
	return rc;
}

/* Aurora has its own storage, and an administrator may have revoked the functions. */
static int get_timeline(struct db *db, char **timeline, struct error *err)
{
	struct db_result r;

	if (db_query(
		    db, &r, err,
		    "SELECT pg_catalog.to_regproc('aurora_version') IS NULL "
		    "AND pg_catalog.has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE') "
		    "AND pg_catalog.has_function_privilege('pg_catalog.pg_control_checkpoint()', 'EXECUTE')") <
	    0)
		return -1;
	bool is_readable = db_cell_equals(&r, 0, 0, "t");
	db_result_release(&r);
	if (!is_readable)
		return 0;
	if (db_query(db, &r, err,
		     "SELECT system_identifier || '/' || timeline_id "
		     "FROM pg_catalog.pg_control_system(), pg_catalog.pg_control_checkpoint()") < 0)
		return -1;
	*timeline = xstrdup_or_null(db_get_cell(&r, 0, 0));
	db_result_release(&r);
	return 0;
}

static int get_snapshot_range(struct db *db, int64_t *xmin, int64_t *xmax, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err,
		     "SELECT pg_catalog.txid_snapshot_xmin(s), pg_catalog.txid_snapshot_xmax(s) "
		     "FROM pg_catalog.txid_current_snapshot() AS s") < 0)
		return -1;
	*xmin = db_get_cell_int(&r, 0, 0);
	*xmax = db_get_cell_int(&r, 0, 1);
	db_result_release(&r);
	return 0;
}

static void add_filter(struct buf *sql, int64_t first_id, int64_t xmax, const char *table_ids)
{
	/* The ids below FIRST_NORMAL_XID are skipped at each wraparound, and have no age. */
	uint32_t oldest = MAX((uint32_t)first_id, FIRST_NORMAL_XID);

	if (xmax - first_id >= COMPARABLE_SPAN)
		return;
	buf_printf(sql, "pg_catalog.age(xmin) BETWEEN 0 AND pg_catalog.age('%" PRIu32 "'::xid)",
		   oldest);
	if (*table_ids)
		buf_printf(sql, " OR tableoid = ANY ('{%s}'::oid[])", table_ids);
}

const struct db_xmin_ops postgres_xmin_ops = {
	.list_table_ids = list_table_ids,
	.get_timeline = get_timeline,
	.get_snapshot_range = get_snapshot_range,
	.add_filter = add_filter,
};
