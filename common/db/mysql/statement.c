/* MySQL: statements, and their errors. */
#include "base/interrupt.h"
#include "base/memory.h"
#include "db/mysql/driver.h"
#include "db/socket.h"

#include <errmsg.h>
#include <mysqld_error.h>

int db_mysql_set_error(struct db_mysql_connection *my, unsigned code, const char *message,
		       int64_t start_time, struct error *err)
{
	static const unsigned transient_errors[] = {ER_LOCK_WAIT_TIMEOUT,
						    ER_LOCK_DEADLOCK,
						    ER_QUERY_INTERRUPTED,
						    ER_SERVER_SHUTDOWN,
						    ER_TABLE_DEF_CHANGED,
						    ER_OUT_OF_RESOURCES,
						    1927 /* MariaDB's ER_CONNECTION_KILLED */};
	int64_t timeout = my->base.options.timeout;

	my->last_code = code;
	if (code == CR_SERVER_LOST || code == CR_SERVER_GONE_ERROR ||
	    code == CR_SSL_CONNECTION_ERROR) {
		my->has_running_statement = true;
		if (interrupt_check(err) < 0)
			return -1;
		if (timeout && time_get_monotonic() - start_time >= timeout)
			return error_set_read_timeout(err, timeout);
		return error_set(err, ERR_RETRY, "lost the connection: %s", message);
	}
	error_set(err, ERR_FAILED, "%s", message);
	for (size_t i = 0; i < ARRAY_LENGTH(transient_errors); i++)
		if (code == transient_errors[i])
			err->kind = ERR_RETRY;
	if (code == ER_TABLEACCESS_DENIED_ERROR || code == ER_COLUMNACCESS_DENIED_ERROR)
		error_add_hint(err, "GRANT SELECT on the table to this user");
	if (code == ER_LOCK_WAIT_TIMEOUT)
		error_add_hint(err, DB_LOCK_TIMEOUT_HINT);
	if (code == ER_DUP_FIELDNAME)
		error_add_hint(err, "give one of them another name with AS");
	return -1;
}

static void copy_result(MYSQL_RES *reply, struct db_result *result)
{
	db_result_init(result, reply ? mysql_num_rows(reply) : 0,
		       reply ? mysql_num_fields(reply) : 0);
	for (unsigned i = 0; i < result->columns; i++)
		list_append(&result->names, mysql_fetch_field_direct(reply, i)->name);
	char **cell = result->cells;
	for (MYSQL_ROW row; reply && (row = mysql_fetch_row(reply));)
		for (size_t i = 0; i < result->columns; i++)
			*cell++ = xstrdup_or_null(row[i]);
}

int db_mysql_run_query(struct db *db, const char *sql, struct db_result *result, struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);
	int64_t start_time = time_get_monotonic();
	MYSQL_RES *reply = NULL;

	my->last_code = 0;
	if (mysql_real_query(my->conn, sql, strlen(sql)) != 0 ||
	    (!(reply = mysql_store_result(my->conn)) && mysql_errno(my->conn)))
		return db_mysql_set_error(my, mysql_errno(my->conn), mysql_error(my->conn),
					  start_time, err);
	if (result)
		copy_result(reply, result);
	mysql_free_result(reply);
	return 0;
}

MYSQL_STMT *db_mysql_prepare_statement(struct db_mysql_connection *my, const char *sql,
				       struct error *err)
{
	MYSQL_STMT *statement = require_allocation(mysql_stmt_init(my->conn));
	char *tagged = xasprintf(DB_READER_TAG "%s", sql);
	int64_t start_time = time_get_monotonic();
	int failed = mysql_stmt_prepare(statement, tagged, strlen(tagged));

	free(tagged);
	if (!failed)
		return statement;
	db_mysql_set_error(my, mysql_stmt_errno(statement), mysql_stmt_error(statement), start_time,
			   err);
	mysql_stmt_close(statement);
	return NULL;
}
