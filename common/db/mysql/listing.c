/* MySQL: all tables at once. */
#include "db/listing.h"

#include "base/memory.h"
#include "base/text.h"
#include "db/dialect.h"
#include "db/mysql/driver.h"

#include <inttypes.h>

static const char tables_sql[] =
	"SELECT TABLE_NAME, TABLE_SCHEMA, TABLE_NAME, 1, DATA_LENGTH, TABLE_ROWS, "
	"TABLE_TYPE = 'VIEW', 0, 0, 0 FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() "
	"AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW') "
	"ORDER BY CAST(TABLE_NAME AS BINARY)";

static const char columns_sql[] =
	"SELECT TABLE_NAME, COLUMN_NAME, CONCAT_WS(' ', COLUMN_TYPE, CHARACTER_SET_NAME), "
	"COLUMN_COMMENT, IS_NULLABLE = 'YES', DATA_TYPE IN ('timestamp', 'datetime'), "
	"LOWER(EXTRA) LIKE '%on update%' FROM information_schema.COLUMNS "
	"WHERE TABLE_SCHEMA = DATABASE() ORDER BY ORDINAL_POSITION";

static const char indexes_sql[] =
	"SELECT TABLE_NAME, INDEX_NAME, COLUMN_NAME, INDEX_NAME = 'PRIMARY', NON_UNIQUE = 0 "
	"FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() "
	"ORDER BY CAST(TABLE_NAME AS BINARY), CAST(INDEX_NAME AS BINARY), SEQ_IN_INDEX";

static char *format_server(struct db *db)
{
	const MYSQL *conn = db_mysql_get_connection(db)->conn;

	return xasprintf("%s:%u/%s", conn->host ?: "", conn->port, conn->db ?: "");
}

/* Whether a value may be longer than max_allowed_packet, above which string functions give NULL. */
static bool is_unbounded(const char *type_name)
{
	static const char *const keywords[] = {"blob",	"text",	      "json",	"geom",
					       "point", "linestring", "polygon"};

	for (size_t i = 0; i < ARRAY_LENGTH(keywords); i++)
		if (strstr(type_name, keywords[i]))
			return true;
	return false;
}

static void add_row_hash(struct db *db, struct buf *sql, const struct db_table *table)
{
	buf_add_text(sql, "CAST(CONV(LEFT(SHA2(CONCAT_WS(','");
	for (size_t i = 0; i < table->count; i++) {
		const char *type_name = table->columns[i].type_name;
		char *name = db_qualify_name(db, NULL, table->columns[i].name);

		/* As text, a FLOAT has only six digits. */
		if (text_starts_with(type_name, "float") || text_starts_with(type_name, "double"))
			buf_printf(sql, ", IFNULL(CONCAT(%s * 1e0), 'null')", name);
		else if (is_unbounded(type_name))
			buf_printf(sql, ", IFNULL(SHA2(%s, 256), 'null')", name);
		else
			buf_printf(sql, ", IFNULL(HEX(CAST(%s AS BINARY)), 'null')", name);
		free(name);
	}
	buf_add_text(sql, "), 256), 16), 16, 10) AS UNSIGNED)");
}

static int verify_keys(struct db *db, struct db_listed_table *listed, struct error *err)
{
	if (!listed->table.key.count && !listed->unique_key.count)
		return 0;
	int rc = db_mysql_shows_complete_keys(db, &listed->table, err);
	if (rc == 0) {
		list_release(&listed->table.key);
		list_release(&listed->unique_key);
	}
	return rc < 0 ? -1 : 0;
}

/* Outside a transaction, each statement releases its own locks. */
static int roll_back(struct db *db, struct error *err)
{
	return db_query(db, NULL, err, "ROLLBACK AND NO CHAIN NO RELEASE");
}

static int set_savepoint(struct db *db, int64_t lock_timeout, struct error *err)
{
	if (db_query(db, NULL, err, "SET lock_wait_timeout = %" PRId64, lock_timeout / SECOND) < 0)
		return -1;
	return roll_back(db, err);
}

const struct db_listing_ops db_mysql_listing_ops = {
	.tables_sql = tables_sql,
	.columns_sql = columns_sql,
	.indexes_sql = indexes_sql,
	.format_server = format_server,
	.add_row_hash = add_row_hash,
	.verify_keys = verify_keys,
	.set_savepoint = set_savepoint,
	.roll_back = roll_back,
};
