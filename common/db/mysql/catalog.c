/* MySQL: tables, and the types of a query's columns. */
#include "base/memory.h"
#include "base/text.h"
#include "db/dialect.h"
#include "db/mysql/driver.h"

#include <mysqld_error.h>

#define BINARY_CHARSET 63
#define UNSIGNED_DIGITS 20
#define VECTOR_TYPE 242
#define JSON_TYPE 245

/* The columns of SHOW FULL COLUMNS and SHOW INDEX that matter here. */
enum { COLUMN_NAME = 0, COLUMN_TYPE = 1, COLUMN_NULL = 3, COLUMN_EXTRA = 6, COLUMN_COMMENT = 8 };
enum { INDEX_NAME = 2, INDEX_SEQUENCE = 3, INDEX_COLUMN = 4, INDEX_CARDINALITY = 6 };

static bool is_missing_table_error(unsigned code)
{
	return code == ER_NO_SUCH_TABLE || code == ER_BAD_DB_ERROR || code == ER_NO_DB_ERROR ||
	       code == ER_WRONG_DB_NAME || code == ER_WRONG_TABLE_NAME ||
	       code == ER_TOO_LONG_IDENT || code == ER_TABLEACCESS_DENIED_ERROR ||
	       code == ER_DBACCESS_DENIED_ERROR;
}

static bool cell_starts_with(const struct db_result *r, size_t row, size_t column,
			     const char *start)
{
	return db_get_cell(r, row, column) && text_starts_with(db_get_cell(r, row, column), start);
}

static int read_indexes(struct db *db, struct db_table *table, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "SHOW INDEX FROM %s", table->sql) < 0)
		return -1;
	for (size_t i = 0; i < r.rows; i++) {
		const char *name = db_get_cell(&r, i, INDEX_COLUMN); /* NULL for an expression */
		const struct db_table_column *column =
			name ? db_table_find_column(table, name) : NULL;

		if (column && db_cell_equals(&r, i, INDEX_SEQUENCE, "1"))
			table->columns[column - table->columns].leads_index = true;
		if (db_get_cell_int(&r, i, INDEX_CARDINALITY) > table->estimated_rows)
			table->estimated_rows = db_get_cell_int(&r, i, INDEX_CARDINALITY);
		if (column && db_cell_equals(&r, i, INDEX_NAME, "PRIMARY"))
			list_append(&table->key, name);
	}
	db_result_release(&r);
	return 0;
}

/* To a user who has been granted only some columns, Oracle's server shows only those of the key,
 * and part of a key is no key. Such a user may not see the table's definition either. */
int db_mysql_shows_complete_keys(struct db *db, const struct db_table *table, struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);

	if (my->is_mariadb || db_query(db, NULL, err, "SHOW CREATE TABLE %s", table->sql) == 0)
		return 1;
	return my->last_code == ER_TABLEACCESS_DENIED_ERROR ? 0 : -1;
}

static int drop_unverified_key(struct db *db, struct db_table *table, struct error *err)
{
	int rc = table->key.count ? db_mysql_shows_complete_keys(db, table, err) : 1;

	if (rc == 0)
		list_release(&table->key);
	return rc;
}

static int find_table(struct db *db, const char *schema, const char *name, struct db_table *table,
		      struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);
	struct db_result r;

	if (!schema && !(schema = my->conn->db))
		return 0;
	table->sql = db_qualify_name(db, schema, name);
	/* Unlike SELECT *, this has the invisible columns too. */
	if (db_query(db, &r, err, "SHOW FULL COLUMNS FROM %s", table->sql) < 0)
		return is_missing_table_error(my->last_code) ? 0 : -1;
	table->name = xasprintf("%s.%s", schema, name);
	table->identity = xstrdup(table->sql);
	table->count = r.rows;
	table->columns = xcalloc(r.rows, sizeof(*table->columns));
	for (size_t i = 0; i < r.rows; i++)
		table->columns[i] = (struct db_table_column){
			.name = xstrdup(db_get_cell(&r, i, COLUMN_NAME)),
			.comment = db_cell_equals(&r, i, COLUMN_COMMENT, "")
					   ? NULL
					   : xstrdup_or_null(db_get_cell(&r, i, COLUMN_COMMENT)),
			.is_nullable = db_cell_equals(&r, i, COLUMN_NULL, "YES"),
			.is_time = cell_starts_with(&r, i, COLUMN_TYPE, "timestamp") ||
				   cell_starts_with(&r, i, COLUMN_TYPE, "datetime"),
			.is_set_on_update =
				db_get_cell(&r, i, COLUMN_EXTRA) &&
				strcasestr(db_get_cell(&r, i, COLUMN_EXTRA), "on update"),
		};
	db_table_index_columns(table);
	db_result_release(&r);
	return read_indexes(db, table, err) < 0 || drop_unverified_key(db, table, err) < 0 ? -1 : 1;
}

/* MariaDB's JSON is text with an attribute, which only its own library passes on. */
static bool is_json(const MYSQL_FIELD *field)
{
#ifdef MARIADB_PACKAGE_VERSION_ID
	MARIADB_CONST_STRING format = {0};

	mariadb_field_attr(&format, field, MARIADB_FIELD_ATTR_FORMAT_NAME);
	if (format.length == 4 && memcmp(format.str, "json", 4) == 0)
		return true;
#endif
	return (int)field->type == JSON_TYPE;
}

static void set_kind(struct db_column *column, enum db_mysql_wire_type wire_type,
		     enum type_kind kind)
{
	column->wire_type = wire_type;
	column->type = (struct type){.kind = kind,
				     .precision = kind == TYPE_DECIMAL ? UNSIGNED_DIGITS : 0};
}

static void classify_decimal(struct db_column *column, const MYSQL_FIELD *field)
{
	int scale = (int)field->decimals;
	/* The length includes the point and the sign. */
	int precision = (int)field->length - (scale > 0) - !(field->flags & UNSIGNED_FLAG);

	column->wire_type = MY_DECIMAL;
	column->type =
		(struct type){TYPE_DECIMAL, precision > scale ? precision : scale + !scale, scale};
}

static void classify_column(struct db_column *column, const MYSQL_FIELD *field)
{
	switch (field->type) {
	case MYSQL_TYPE_LONGLONG:
		if (field->flags & UNSIGNED_FLAG) {
			set_kind(column, MY_UNSIGNED, TYPE_DECIMAL);
			return;
		}
		/* fall through */
	case MYSQL_TYPE_TINY:
	case MYSQL_TYPE_SHORT:
	case MYSQL_TYPE_INT24:
	case MYSQL_TYPE_LONG:
	case MYSQL_TYPE_YEAR:
		set_kind(column, MY_INTEGER, TYPE_INT64);
		return;
	case MYSQL_TYPE_BIT:
		if (field->length == 1)
			set_kind(column, MY_BIT, TYPE_BOOL);
		else
			set_kind(column, MY_BIT, field->length < 64 ? TYPE_INT64 : TYPE_DECIMAL);
		return;
	case MYSQL_TYPE_FLOAT:
	case MYSQL_TYPE_DOUBLE:
		set_kind(column, field->type == MYSQL_TYPE_FLOAT ? MY_FLOAT : MY_DOUBLE,
			 TYPE_FLOAT64);
		return;
	case MYSQL_TYPE_DECIMAL:
	case MYSQL_TYPE_NEWDECIMAL:
		classify_decimal(column, field);
		return;
	case MYSQL_TYPE_DATE:
	case MYSQL_TYPE_NEWDATE:
		set_kind(column, MY_CALENDAR, TYPE_DATE);
		return;
	case MYSQL_TYPE_DATETIME:
		set_kind(column, MY_CALENDAR, TYPE_DATETIME);
		return;
	case MYSQL_TYPE_TIMESTAMP:
		set_kind(column, MY_CALENDAR, TYPE_TIMESTAMP);
		return;
	case MYSQL_TYPE_TIME:
		set_kind(column, MY_DURATION, TYPE_STRING);
		return;
	default:
		if (is_json(field))
			set_kind(column, MY_TEXT, TYPE_JSON);
		else if ((int)field->type == VECTOR_TYPE)
			set_kind(column, MY_VECTOR, TYPE_BYTES);
		else if (field->charsetnr == BINARY_CHARSET && field->type != MYSQL_TYPE_NULL)
			set_kind(column, MY_BYTES, TYPE_BYTES);
		else
			set_kind(column, MY_TEXT, TYPE_STRING);
	}
}

/* Names the character sets in which not every stored value has a form in Unicode. */
static int find_charsets(struct db *db, struct db_columns *columns, const MYSQL_FIELD *fields,
			 struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err,
		     "SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS "
		     "WHERE CHARACTER_SET_NAME NOT LIKE 'utf%%' "
		     "AND CHARACTER_SET_NAME NOT IN ('latin1', 'ucs2', 'binary')") < 0)
		return -1;
	for (size_t i = 0; i < columns->count; i++)
		for (size_t row = 0; columns->items[i].wire_type == MY_TEXT && row < r.rows; row++)
			if (db_get_cell_int(&r, row, 0) == fields[i].charsetnr)
				columns->items[i].charset = xstrdup(db_get_cell(&r, row, 1));
	db_result_release(&r);
	return 0;
}

static int read_fields(struct db_mysql_connection *my, const char *sql, struct db_columns *columns,
		       struct error *err)
{
	MYSQL_STMT *statement = db_mysql_prepare_statement(my, sql, err);

	if (!statement)
		return -1;
	MYSQL_RES *metadata = require_allocation(mysql_stmt_result_metadata(statement));
	const MYSQL_FIELD *fields = mysql_fetch_fields(metadata);
	columns->count = mysql_num_fields(metadata);
	columns->items = xcalloc(columns->count, sizeof(*columns->items));
	for (size_t i = 0; i < columns->count; i++) {
		columns->items[i].name = xstrdup(fields[i].name);
		columns->items[i].width = fields[i].decimals;
		classify_column(&columns->items[i], &fields[i]);
	}
	int rc = find_charsets(&my->base, columns, fields, err);
	mysql_free_result(metadata);
	mysql_stmt_close(statement);
	return rc;
}

int db_mysql_describe_query(struct db *db, const char *sql, struct db_columns *columns,
			    struct error *err)
{
	/* This takes the locks and shows that it is a SELECT, without running it, as the server
	 * would a derived table of one row. Without a character set for
	 * results, the server tells each column's own. */
	if (db_query(db, NULL, err, "SELECT 1 FROM DUAL WHERE 0 AND EXISTS (%s\n) LIMIT 0", sql) <
		    0 ||
	    db_query(db, NULL, err, "SET character_set_results = NULL") < 0 ||
	    read_fields(db_mysql_get_connection(db), sql, columns, err) < 0)
		return -1;
	return db_query(db, NULL, err, "SET character_set_results = utf8mb4");
}

const struct db_catalog_ops db_mysql_catalog_ops = {
	.find_table = find_table,
};
