/* MySQL: rows from a prepared statement. Its binary protocol costs the server much less than text
 * does, and keeps every digit of a FLOAT. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/number.h"
#include "db/dialect.h"
#include "db/mysql/driver.h"
#include "db/socket.h"

#include <mysqld_error.h>
#include <stdio.h>

#define INITIAL_CAPACITY 256
#define UNREADABLE_PREFIX '\xff' /* starts no UTF-8 */

/* bool in Oracle's library, and char in MariaDB's. */
typedef __typeof__(*(MYSQL_BIND){0}.is_null) db_mysql_flag;

struct db_mysql_column_buffer {
	union {
		int64_t integer;
		float single;
		double real;
		MYSQL_TIME time;
	};
	unsigned long length;
	db_mysql_flag is_null, is_truncated;
	struct buf text;
};

static inline struct db_value make_text_value(enum db_value_kind value_kind, const char *text,
					      size_t length)
{
	return (struct db_value){.kind = value_kind, .length = (uint32_t)length, .text = text};
}

static struct db_value make_unsigned_value(struct db_mysql_column_buffer *slot, uint64_t value)
{
	char *text = slot->text.data;

	return make_text_value(DB_DECIMAL, text, (size_t)(put_uint64(text, value) - text));
}

static struct db_value decode_bit(const struct db_column *column,
				  struct db_mysql_column_buffer *slot)
{
	if (column->type.kind == TYPE_DECIMAL)
		return make_unsigned_value(slot, (uint64_t)slot->integer);
	return (struct db_value){.kind = column->type.kind == TYPE_BOOL ? DB_BOOL : DB_INTEGER,
				 .integer = slot->integer};
}

static inline int64_t get_time_of_day(const MYSQL_TIME *t)
{
	return t->hour * HOUR + t->minute * MINUTE + t->second * SECOND + (int64_t)t->second_part;
}

COLD static struct db_value decode_invalid_date(const struct db_column *column,
						struct db_mysql_column_buffer *slot)
{
	const MYSQL_TIME *t = &slot->time;
	char *text = slot->text.data;

	if (!t->year && !t->month && !t->day && !get_time_of_day(t))
		return (struct db_value){.kind = DB_ZERO_DATE};
	char *end = text + snprintf(text, TIME_BUFFER_SIZE, "%04u-%02u-%02u", t->year % 10000,
				    t->month % 100, t->day % 100);
	if (column->type.kind != TYPE_DATE) {
		*end = ' ';
		end = put_time_of_day(end + 1, get_time_of_day(t) % DAY);
	}
	return make_text_value(t->year ? DB_INVALID_DATE : DB_TOO_EARLY, text,
			       (size_t)(end - text));
}

static inline struct db_value decode_calendar(const struct db_column *column,
					      struct db_mysql_column_buffer *slot)
{
	const MYSQL_TIME *t = &slot->time;
	int year = (int)t->year, month = (int)t->month, day = (int)t->day;

	if (unlikely(!date_is_valid(year, month, day) || get_time_of_day(t) >= DAY))
		return decode_invalid_date(column, slot);
	return (struct db_value){.kind = DB_TIME,
				 .integer = time_from_date(year, month, day) + get_time_of_day(t)};
}

/* As the server prints it: hours of two digits or more, and the column's own fraction. */
static struct db_value decode_duration(const struct db_column *column,
				       struct db_mysql_column_buffer *slot)
{
	const MYSQL_TIME *t = &slot->time;
	size_t decimals = column->width < 6 ? column->width : 6;
	size_t length = (size_t)snprintf(
		slot->text.data, INITIAL_CAPACITY, "%s%02u:%02u:%02u.%06lu", t->neg ? "-" : "",
		t->day * 24 + t->hour, t->minute, t->second, t->second_part);

	return make_text_value(DB_FORMATTED, slot->text.data, length - (6 - decimals) - !decimals);
}

static ALWAYS_INLINE struct db_value decode_value(const struct db_column *column,
						  struct db_mysql_column_buffer *slot)
{
	const char *text = slot->text.data;

	switch ((enum db_mysql_wire_type)column->wire_type) {
	case MY_INTEGER:
		return (struct db_value){.kind = DB_INTEGER, .integer = slot->integer};
	case MY_UNSIGNED:
		return make_unsigned_value(slot, (uint64_t)slot->integer);
	case MY_BIT:
		return decode_bit(column, slot);
	case MY_FLOAT:
		return (struct db_value){.kind = DB_FLOAT, .single = slot->single};
	case MY_DOUBLE:
		return (struct db_value){.kind = DB_DOUBLE, .real = slot->real};
	case MY_DECIMAL:
		return make_text_value(DB_DECIMAL, text, slot->length);
	case MY_CALENDAR:
		return decode_calendar(column, slot);
	case MY_DURATION:
		return decode_duration(column, slot);
	case MY_BYTES:
	case MY_VECTOR:
		return make_text_value(DB_BYTES, text, slot->length);
	default:
		if (unlikely(column->charset) && slot->length > 0 && *text == UNREADABLE_PREFIX)
			return make_text_value(DB_UNREADABLE, text + 1, slot->length - 1);
		return make_text_value(DB_TEXT, text, slot->length);
	}
}

static int set_statement_error(struct db_mysql_connection *my, int64_t start_time,
			       struct error *err)
{
	/* MariaDB's library leaves an error in mid-result on the connection. */
	if (!mysql_stmt_errno(my->statement))
		return db_mysql_set_error(my, mysql_errno(my->conn), mysql_error(my->conn),
					  start_time, err);
	return db_mysql_set_error(my, mysql_stmt_errno(my->statement),
				  mysql_stmt_error(my->statement), start_time, err);
}

/* Fetches again the values that were longer than their buffers. */
static int fetch_truncated_values(struct db_mysql_connection *my, struct error *err)
{
	for (size_t i = 0; i < my->columns->count; i++) {
		struct db_mysql_column_buffer *slot = &my->slots[i];
		MYSQL_BIND *bind = &my->binds[i];

		if (slot->is_null || !slot->is_truncated)
			continue;
		if (bind->buffer != slot->text.data)
			return error_set(
				err, ERR_FAILED,
				"the server sent column '%s' in a type other than the one it described",
				my->columns->items[i].name);
		bind->buffer = buf_reserve(&slot->text, slot->length);
		bind->buffer_length = slot->text.capacity;
		my->must_bind = true;
		if (mysql_stmt_fetch_column(my->statement, bind, (unsigned)i, 0) != 0)
			return set_statement_error(my, time_get_monotonic(), err);
	}
	return 0;
}

/* A function whose result is too long gives NULL, or truncates it, with only a warning. */
static int check_warnings(struct db_mysql_connection *my, struct error *err)
{
	struct db_result r;
	int rc = 0;

	my->has_running_statement = false;
	if (db_query(&my->base, &r, err, "SHOW WARNINGS") < 0)
		return -1;
	for (size_t i = 0; rc == 0 && i < r.rows; i++) {
		int64_t code = db_get_cell_int(&r, i, 1);

		if (code == ER_WARN_ALLOWED_PACKET_OVERFLOWED ||
		    code == ER_CUT_VALUE_GROUP_CONCAT) {
			error_set(err, ERR_FAILED, "the server cut a value short: %s",
				  db_get_cell(&r, i, 2));
			rc = error_add_hint(err, "raise the server's max_allowed_packet");
		}
	}
	db_result_release(&r);
	return rc;
}

static int fetch_row(struct db_mysql_connection *my, struct error *err)
{
	if (my->bytes_since_wait > LOW_WATER_MARK_BYTES / 2) {
		socket_wait_for_low_water_mark(my->socket);
		my->bytes_since_wait = 0;
	}
	if (my->must_bind && mysql_stmt_bind_result(my->statement, my->binds))
		return set_statement_error(my, time_get_monotonic(), err);
	my->must_bind = false;
	int64_t start_time = time_get_coarse();
	int rc = mysql_stmt_fetch(my->statement);
	if (rc == MYSQL_NO_DATA)
		return check_warnings(my, err);
	if (rc == MYSQL_DATA_TRUNCATED)
		return fetch_truncated_values(my, err) < 0 ? -1 : 1;
	return rc == 0 ? 1 : set_statement_error(my, start_time, err);
}

static int read_row(struct db *db, struct db_value *values, size_t *length, struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);
	size_t count = my->columns->count, sum = 0;
	int rc = fetch_row(my, err);

	if (rc <= 0)
		return rc;
	for (size_t i = 0; i < count; i++) {
		struct db_value value = {.kind = DB_NULL};

		if (!my->slots[i].is_null)
			value = decode_value(&my->columns->items[i], &my->slots[i]);
		sum += value.length;
		values[i] = value;
	}
	*length = sum;
	my->bytes_since_wait += sum + 4 * count;
	return 1;
}

static MYSQL_BIND bind_slot(enum db_mysql_wire_type wire_type, struct db_mysql_column_buffer *slot)
{
	static const enum enum_field_types types[] = {
		[MY_INTEGER] = MYSQL_TYPE_LONGLONG,  [MY_UNSIGNED] = MYSQL_TYPE_LONGLONG,
		[MY_BIT] = MYSQL_TYPE_LONGLONG,	     [MY_FLOAT] = MYSQL_TYPE_FLOAT,
		[MY_DOUBLE] = MYSQL_TYPE_DOUBLE,     [MY_DECIMAL] = MYSQL_TYPE_BLOB,
		[MY_CALENDAR] = MYSQL_TYPE_DATETIME, [MY_DURATION] = MYSQL_TYPE_TIME,
		[MY_TEXT] = MYSQL_TYPE_BLOB,	     [MY_BYTES] = MYSQL_TYPE_BLOB,
		[MY_VECTOR] = MYSQL_TYPE_BLOB,
	};
	char *text = buf_reserve(&slot->text, INITIAL_CAPACITY);

	return (MYSQL_BIND){
		.buffer_type = types[wire_type],
		.buffer = types[wire_type] == MYSQL_TYPE_BLOB ? (void *)text : &slot->time,
		.buffer_length = types[wire_type] == MYSQL_TYPE_BLOB ? slot->text.capacity
								     : sizeof(slot->time),
		.is_unsigned = wire_type == MY_UNSIGNED || wire_type == MY_BIT,
		.length = &slot->length,
		.is_null = &slot->is_null,
		.error = &slot->is_truncated,
	};
}

/* The server turns what it cannot convert into '?', so count those before and after. Where they
 * differ, send UNREADABLE_PREFIX and the stored bytes. */
static void add_checked_conversion(struct db *db, struct buf *sql, const struct db_column *column)
{
	char *name = db_qualify_name(db, "q", column->name);
	char *charset = db_qualify_name(db, NULL, column->charset);
	char *stored = xasprintf("CAST(%s AS BINARY)", name);
	char *text = xasprintf("CAST(CONVERT(CONVERT(%s USING %s) USING utf8mb4) AS BINARY)",
			       stored, charset);

	buf_printf(
		sql,
		"IF(LENGTH(%s) - LENGTH(REPLACE(%s, '?', '')) = LENGTH(%s) - LENGTH(REPLACE(%s, '?', '')), "
		"%s, CONCAT(X'FF', %s))",
		text, text, stored, stored, text, stored);
	free(name);
	free(charset);
	free(stored);
	free(text);
}

/* A stored BIT is sent as its bytes, but one from an expression as digits, and they look alike. */
static void add_bit_as_number(struct db *db, struct buf *sql, const struct db_column *column)
{
	buf_add_text(sql, "CAST(");
	db_add_name(db, sql, column->name);
	buf_add_text(sql, column->type.kind == TYPE_BOOL ? " AS UNSIGNED) <> 0" : " AS UNSIGNED)");
}

/* Client libraries older than the VECTOR type cannot fetch it. */
static void add_vector_as_bytes(struct db *db, struct buf *sql, const struct db_column *column)
{
	buf_add_text(sql, "CAST(");
	db_add_name(db, sql, column->name);
	buf_add_text(sql, " AS BINARY)");
}

static char *build_converting_select(struct db *db, const char *sql,
				     const struct db_columns *columns)
{
	struct buf outer = {0};
	bool is_needed = false;

	for (size_t i = 0; i < columns->count; i++) {
		const struct db_column *column = &columns->items[i];

		buf_add_text(&outer, i ? ", " : "SELECT ");
		if (column->charset)
			add_checked_conversion(db, &outer, column);
		else if (column->wire_type == MY_BIT)
			add_bit_as_number(db, &outer, column);
		else if (column->wire_type == MY_VECTOR)
			add_vector_as_bytes(db, &outer, column);
		else
			db_add_name(db, &outer, column->name);
		is_needed |= column->charset || column->wire_type == MY_BIT ||
			     column->wire_type == MY_VECTOR;
	}
	outer.length *= is_needed;
	buf_printf(&outer, is_needed ? " FROM (%s\n) AS q" : "%s", sql);
	return buf_detach(&outer);
}

static int start_scan(struct db *db, const char *sql, const struct db_columns *columns,
		      struct error *err)
{
	struct db_mysql_connection *my = db_mysql_get_connection(db);
	char *select = build_converting_select(db, sql, columns);

	db_mysql_release_scan(my);
	my->statement = db_mysql_prepare_statement(my, select, err);
	free(select);
	if (!my->statement)
		return -1;
	my->columns = columns;
	my->binds = xcalloc(columns->count, sizeof(*my->binds));
	my->slots = xcalloc(columns->count, sizeof(*my->slots));
	for (size_t i = 0; i < columns->count; i++)
		my->binds[i] = bind_slot((enum db_mysql_wire_type)columns->items[i].wire_type,
					 &my->slots[i]);
	my->must_bind = true;
	int64_t start_time = time_get_monotonic();
	if (mysql_stmt_execute(my->statement) != 0)
		return set_statement_error(my, start_time, err);
	my->has_running_statement = true; /* until the last row */
	if (mysql_stmt_field_count(my->statement) != columns->count)
		return error_set(err, ERR_RETRY,
				 "the columns changed while the query was starting");
	return 0;
}

void db_mysql_release_scan(struct db_mysql_connection *my)
{
	if (!my->statement)
		return;
	mysql_stmt_close(my->statement);
	for (size_t i = 0; i < my->columns->count; i++)
		buf_release(&my->slots[i].text);
	free(my->slots);
	free(my->binds);
	my->statement = NULL;
}

const struct db_scan_ops db_mysql_scan_ops = {
	.describe = db_mysql_describe_query,
	.share_snapshot = db_mysql_share_snapshot,
	.start = start_scan,
	.read_row = read_row,
};
