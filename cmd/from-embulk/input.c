/* The options of `in:` that say which rows to read. */
#include "base/calendar.h"
#include "base/number.h"
#include "translation.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#define CLOCK_WORDS                                                                                \
	"now curdate curtime sysdate current_date current_time current_timestamp localtime "       \
	"localtimestamp clock_timestamp statement_timestamp transaction_timestamp "                \
	"today yesterday tomorrow from_unixtime"
#define DATE_LITERAL "*'[12][0-9][0-9][0-9][-/][0-9]*"

static const struct known_option other_in_options[] = {
	{"driver_path driver_class", IGNORED, "there is no JDBC driver"},
	{"fetch_rows", IGNORED, "rows always stream"},
	{"use_legacy_datetime_code", IGNORED, "--timezone says how times are read"},
	{"connect_timeout", IGNORED, "connecting may take 30 seconds"},
	{"statement_timeout_millis", IGNORED, "db-extract --timeout limits the idle time instead"},
	{"last_record incremental_columns use_raw_query_with_incremental", IGNORED,
	 "the option has no effect without 'incremental: true'"},
	{"before_setup before_select", REJECTED,
	 "db-extract runs one read-only statement; run this SQL before the pipeline"},
	{"after_select", REJECTED,
	 "db-extract runs one read-only statement; run this SQL once the pipeline has succeeded"},
	{0},
};

struct input_options {
	struct translation *t;
	const char *table, *query, *select, *where;
	struct list columns; /* incremental_columns */
	struct list last;    /* last_record, as SQL */
	const char *since;
};

static const char *quote_name(struct translation *t, const char *name)
{
	const char *quote = t->is_postgres ? "\"" : "`";

	return pool_printf(t->pool, "%s%s%s", quote,
			   pool_replace_text(t->pool, name, quote, t->is_postgres ? "\"\"" : "``"),
			   quote);
}

static const char *format_table_name(struct input_options *s)
{
	struct translation *t = s->t;
	const char *unquoted = pool_printf(t->pool, "%s%s", t->schema ? t->schema : "", s->table);
	bool is_bare = !unquoted[strspn(unquoted, "abcdefghijklmnopqrstuvwxyz0123456789_")];
	const char *table = is_bare ? s->table : quote_name(t, s->table);

	if (!t->schema)
		return table;
	return pool_printf(t->pool, "%s.%s", is_bare ? t->schema : quote_name(t, t->schema), table);
}

/* Embulk's session had the JVM's zone on PostgreSQL, but on MySQL the server's, which is unknown.
 * The SQL cannot be rewritten, since the correct SQL depends on the types of its columns. */
static bool may_depend_on_zone(struct translation *t, const char *sql)
{
	if (!sql || (t->is_postgres && is_jvm_zone(t, "UTC")))
		return false;
	return sql_has_word(t, sql, CLOCK_WORDS) || fnmatch(DATE_LITERAL, sql, 0) == 0;
}

/* SQL is copied verbatim, and may contain the password again, as for dblink. */
static const char *pop_sql(struct translation *t, const char *name)
{
	const char *sql = pop_text(t, t->in, name), *password = t->password;

	if (sql && password && !deferred_has_placeholder(password) &&
	    (strstr(sql, pool_printf(t->pool, "'%s'", password)) ||
	     strstr(sql, pool_printf(t->pool, "password=%s", password)) ||
	     strstr(sql, pool_printf(t->pool, ":%s@", password))))
		add_error(t, t->in, name,
			  "the SQL contains the password; write {{ env.NAME }} there");
	if (!t->options->sql_in_utc && may_depend_on_zone(t, sql))
		add_error(
			t, t->in, name,
			"the SQL reads the clock or has a date, and would now run in UTC, hours from "
			"where it did. Replace its window by a position (--into TABLE --cursor COL "
			"--state URL, with --skip in.where), or make it right in UTC and give "
			"--sql-in-utc; see 'man from-embulk'");
	return sql;
}

/* Embulk writes the time of a zoned column in UTC, which is the zone of db-extract's session. */
static const char *format_sql_literal(struct translation *t, const char *text)
{
	char formatted[TIME_BUFFER_SIZE];
	int64_t value;

	if (parse_int64(text, strlen(text), &value))
		return text;
	if (strchr(text, 'T') && parse_instant(text, &value) && value >= EARLIEST_TIME &&
	    value <= LATEST_TIME) {
		*put_datetime(formatted, value) = '\0';
		text = formatted;
	}
	if (!t->is_postgres)
		text = pool_replace_text(t->pool, text, "\\", "\\\\");
	return pool_printf(t->pool, "'%s'", pool_replace_text(t->pool, text, "'", "''"));
}

static void read_last_record(struct input_options *s)
{
	struct translation *t = s->t;
	json_t *record = pop_list(t, t->in, "last_record"), *item;
	int64_t value;
	size_t i;

	json_array_foreach(record, i, item)
		if (json_is_string(item) && !deferred_has_placeholder(json_string_value(item)))
			list_append(&s->last, format_sql_literal(t, json_string_value(item)));
	const char *first = json_string_value(json_array_get(record, 0));
	if (json_array_size(record) == 0)
		add_comment(t, t->in, "last_record",
			    "none was given (see --config-diff), so the first run reads every row");
	else if (s->last.count != json_array_size(record) || s->last.count != s->columns.count)
		add_error(t, t->in, "last_record",
			  "the list must have one fixed value for each incremental column; "
			  "--config-diff reads Embulk's own");
	else if (!parse_int64(first, strlen(first), &value) && !parse_instant(first, &value))
		add_error(t, t->in, "last_record",
			  "a cursor must be an integer or a time, not text");
	else
		s->since = first;
}

/* Substitutes last_record for each :column. It stays true of every later row. */
static void bind_raw_query(struct input_options *s)
{
	struct buf sql = {0};

	for (const char *at = s->query; *at; at++) {
		size_t length = 0, i = 0;

		while (*at == ':' &&
		       (isalnum((unsigned char)at[length + 1]) || at[length + 1] == '_'))
			length++;
		while (length && i < s->columns.count &&
		       (strlen(s->columns.items[i]) != length ||
			memcmp(s->columns.items[i], at + 1, length) != 0))
			i++;
		if (!length || i == s->columns.count || (at > s->query && at[-1] == ':')) {
			buf_add_char(&sql, *at);
			continue;
		}
		buf_add_text(&sql, s->last.items[i]);
		at += length;
	}
	s->query = pool_copy_text(s->t->pool, sql.data, sql.length);
	buf_release(&sql);
}

/* --since includes its value, whose rows Embulk has appended already. */
static void exclude_loaded_rows(struct input_options *s)
{
	struct deferred_pool *pool = s->t->pool;
	const char *after = NULL;
	int64_t number;

	if (s->columns.count == 1 && parse_int64(s->since, strlen(s->since), &number) &&
	    number < INT64_MAX) {
		s->since = pool_printf(pool, "%" PRId64, number + 1);
		return;
	}
	for (size_t i = s->columns.count; i-- > 0;) {
		const char *name = quote_name(s->t, s->columns.items[i]), *value = s->last.items[i];

		after = after ? pool_printf(pool, "%s > %s OR (%s = %s AND (%s))", name, value,
					    name, value, after)
			      : pool_printf(pool, "%s > %s", name, value);
	}
	s->where = s->where ? pool_printf(pool, "(%s\n) AND (%s)", s->where, after) : after;
}

static void read_incremental(struct input_options *s)
{
	struct translation *t = s->t;
	const struct embulk_options *o = t->options;
	json_t *columns = pop_list(t, t->in, "incremental_columns"), *item;
	bool is_raw = pop_flag(t, t->in, "use_raw_query_with_incremental");
	size_t i;

	json_array_foreach(columns, i, item)
		if (json_is_string(item) && i < 16)
			list_append(&s->columns, json_string_value(item));
	if (s->columns.count && o->cursor)
		add_error(t, t->in, "incremental_columns",
			  "the option names the cursor; leave out --cursor");
	else if (o->cursor)
		list_append(&s->columns, o->cursor);
	if (!s->columns.count) {
		add_error(
			t, t->in, "incremental_columns",
			"the option is missing, so Embulk used the primary key; name that with --cursor");
		return;
	}
	if (t->replaces && !o->into)
		add_error(t, t->in, "incremental",
			  "with this out.mode the table holds only the latest changes; "
			  "name the table that they are merged into with --into");
	if (sql_has_word(t, s->query, "limit fetch"))
		add_error(t, t->in, "query",
			  "a cursor would skip what its LIMIT leaves out; remove it");
	read_last_record(s);
	if (is_raw && s->query && s->since)
		bind_raw_query(s);
	else if (is_raw)
		add_error(t, t->in, "use_raw_query_with_incremental",
			  "the option needs query and last_record");
	else if (s->since && !o->into)
		exclude_loaded_rows(s);
}

static void add_cursor(struct input_options *s, const char *cursor)
{
	struct translation *t = s->t;

	if (!t->options->state)
		add_error(t, t->in, "incremental",
			  "give the URL of the state, as in --state gs://BUCKET/state/TABLE");
	add_option(t, &t->extract, "cursor", cursor);
	if (!t->options->into)
		add_flag(&t->extract, "settled");
	add_option(t, &t->extract, "since", s->since);
	add_flag(&t->extract, "state -");
}

static void read_relation(struct input_options *s)
{
	struct translation *t = s->t;

	s->table = pop_text(t, t->in, "table");
	s->query = pop_sql(t, "query");
	s->select = pop_sql(t, "select");
	s->where = pop_sql(t, "where");
	if (!s->table == !s->query)
		add_error(t, t->in, "table", "give either this or in.query");
	if (s->query && (s->select || s->where))
		add_error(t, t->in, "query", "the option conflicts with in.select or in.where");
	const char *order = pop_text(t, t->in, "order_by");
	if (sql_has_word(t, order, "limit fetch offset"))
		add_error(t, t->in, "order_by",
			  "the clause limits the rows; write the complete statement as in.query");
	else if (order)
		add_comment(t, t->in, "order_by", "a BigQuery table has no order");
	if (t->options->into && s->query && !t->options->key.count)
		add_error(t, t->in, "query", "a query has no primary key; give --key with --into");
	if ((s->query || s->where) && t->replaces && !t->options->into)
		add_flag(&t->load, "allow-filtered");
}

void translate_source(struct translation *t)
{
	const struct embulk_options *o = t->options;
	struct input_options s = {.t = t};
	const char *timeout = pop_text(t, t->in, "socket_timeout");

	read_relation(&s);
	t->is_incremental = pop_flag(t, t->in, "incremental");
	if (t->is_incremental)
		read_incremental(&s);
	else if (o->cursor && o->into)
		list_append(&s.columns, o->cursor);
	else if (o->cursor || o->state)
		add_error(
			t, t->in, "incremental",
			"the option is off, so --cursor and --state require each other and --into");
	add_option(t, &t->extract, "table", s.table ? format_table_name(&s) : NULL);
	add_option(t, &t->extract, "query", s.query);
	add_option(t, &t->extract, "select", s.select);
	add_option(t, &t->extract, "where", s.where);
	add_option(t, &t->extract, "key", join_names(t, &o->key));
	if (s.columns.count)
		add_cursor(&s, s.columns.items[0]);
	add_option(t, &t->extract, "timezone", o->timezone);
	add_option(t, &t->extract, "timeout",
		   timeout ? pool_printf(t->pool, "%ss", timeout) : NULL);
	translate_columns(t);
	check_remaining_options(t, t->in, other_in_options);
	list_release(&s.columns);
	list_release(&s.last);
}
