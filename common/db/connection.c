#include "db/connection.h"

#include "base/buf.h"

void db_close(struct db *db)
{
	if (db)
		db->driver->connection->close(db);
}

int db_query(struct db *db, struct db_result *result, struct error *err, const char *format, ...)
{
	struct buf sql = {0};
	va_list args;

	buf_add_text(&sql, DB_READER_TAG);
	va_start(args, format);
	buf_vprintf(&sql, format, args);
	va_end(args);
	int rc = db->driver->connection->query(db, buf_get_text(&sql), result, err);
	buf_release(&sql);
	return rc;
}

int db_select_time(struct db *db, const char *sql, int64_t *time, struct error *err)
{
	struct db_result result;

	if (db_query(db, &result, err, "SELECT %s", sql) < 0)
		return -1;
	*time = db_get_cell_int(&result, 0, 0);
	db_result_release(&result);
	return *time == UNKNOWN_TIME
		       ? error_set(err, ERR_FAILED,
				   "the server returned no valid value for the current time")
		       : 0;
}
