/* MySQL: a key's value as a token of text, and back as a literal that compares as the value does.
 * Text goes as CHARSET:HEX, since not every character survives a trip through Unicode. */
#include "db/dialect.h"
#include "db/mysql/driver.h"
#include "format/json/json_text.h"

static bool has_only_characters(const char *text, size_t length, const char *allowed)
{
	return strspn(text, allowed) >= length;
}

static void add_key_token(struct buf *sql, const struct db_column *column, const char *name)
{
	if (column->wire_type == MY_TEXT || column->wire_type == MY_BYTES)
		buf_printf(sql, "CONCAT(CHARSET(CONCAT(%s)), ':', HEX(CONCAT(%s)))", name, name);
	else
		buf_printf(sql,
			   column->wire_type == MY_CALENDAR || column->wire_type == MY_DURATION
				   ? "CONCAT(%s)"
				   : "%s + 0",
			   name);
}

static bool add_key_literal(struct buf *sql, const struct db_column *column, const char *token)
{
	size_t length = strlen(token), charset = strcspn(token, ":");

	if (column->wire_type == MY_CALENDAR || column->wire_type == MY_DURATION) {
		buf_printf(sql, "'%s'", token);
		return has_only_characters(token, length, "0123456789-:. ");
	}
	/* In quotes, a number would be compared as a double. */
	if (column->wire_type != MY_TEXT && column->wire_type != MY_BYTES) {
		buf_add_text(sql, token);
		return length > 0 && json_measure_number(token, length) == length;
	}
	if (charset == length)
		return false;
	buf_printf(sql, "_%.*s X'%s'", (int)charset, token, token + charset + 1);
	return has_only_characters(token, charset, "abcdefghijklmnopqrstuvwxyz0123456789") &&
	       has_only_characters(token + charset + 1, length - charset - 1, "0123456789ABCDEF");
}

const struct db_dialect db_mysql_dialect = {
	.name_quote = '`',
	.converts_charsets = true,
	.names_schema_in_url = true,
	.never_set_sql = "= '0000-00-00'",
	.add_key_token = add_key_token,
	.add_key_literal = add_key_literal,
};
