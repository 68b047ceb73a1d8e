#include "bigquery/sql.h"

#include "protocol/schema.h"

static void add_quoted(struct buf *sql, char quote, const char *text)
{
	buf_add_char(sql, quote);
	for (; *text; text++) {
		if (*text == quote || *text == '\\')
			buf_add_char(sql, '\\');
		if ((unsigned char)*text < ' ')
			buf_printf(sql, "\\x%02x", (unsigned)*text);
		else
			buf_add_char(sql, *text);
	}
	buf_add_char(sql, quote);
}

void sql_add(struct buf *sql, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	for (; *format; format++) {
		if (*format != '%')
			buf_add_char(sql, *format);
		else if (*++format == 's')
			buf_add_text(sql, va_arg(args, const char *));
		else
			add_quoted(sql, *format == 'N' ? '`' : '\'', va_arg(args, const char *));
	}
	va_end(args);
}

/* The plain comparison prunes clusters; that of bytes overrides a case-insensitive collation. */
void sql_add_shard_predicate(struct buf *sql, const char *shard_id)
{
	sql_add(sql,
		"(" OLD_ROW ".%N IS NOT NULL AND " OLD_ROW ".%N = %L AND CAST(" OLD_ROW
		".%N AS BYTES) = CAST(%L AS BYTES))",
		SOURCE_ID_COLUMN, SOURCE_ID_COLUMN, shard_id, SOURCE_ID_COLUMN, shard_id);
}
