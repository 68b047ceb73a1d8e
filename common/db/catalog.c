/* Find the table that the user typed. Any legal name works as it is, dots and quotes included. */
#include "db/catalog.h"
#include "base/memory.h"
#include "base/shell_hint.h"
#include "db/dialect.h"

#include <ctype.h>

struct table_search {
	struct db *db;
	const char *typed;
	struct db_table *found;
	struct error *err;
};

/* A name in the database's quotes or in double quotes, without them; otherwise NULL. */
static char *unquote_name(const struct db *db, const char *text)
{
	size_t length = strlen(text);
	char quote = text[0];
	struct buf name = {0};

	if (length < 3 || (quote != '"' && quote != db->driver->dialect->name_quote) ||
	    text[length - 1] != quote)
		return NULL;
	for (size_t i = 1; i < length - 1; i++) {
		if (text[i] == quote && (++i == length - 1 || text[i] != quote)) {
			buf_release(&name);
			return NULL;
		}
		buf_add_char(&name, text[i]);
	}
	return buf_detach(&name);
}

static int find_exact_name(struct table_search *s, const char *schema, const char *name)
{
	struct db_table table = {0};
	int rc = s->db->driver->catalog->find_table(s->db, schema, name, &table, s->err);

	if (rc > 0 && !s->found->sql) {
		*s->found = table;
		return 0;
	}
	if (rc > 0 && strcmp(table.sql, s->found->sql) != 0) {
		error_set(s->err, ERR_USAGE, "'%s' could be two tables", s->typed);
		error_add_argument_hint(s->err, "write --table", "%s", s->found->sql);
		rc = error_add_argument_hint(s->err, "or --table", "%s", table.sql);
	}
	db_table_release(&table);
	return rc < 0 ? -1 : 0;
}

static int find_unquoted_name(struct table_search *s, const char *schema, const char *name)
{
	char *bare_schema = schema ? unquote_name(s->db, schema) : NULL,
	     *bare_name = unquote_name(s->db, name);
	int rc = find_exact_name(s, bare_schema ? bare_schema : schema,
				 bare_name ? bare_name : name);

	if (rc == 0 && !s->found->sql && (bare_schema || bare_name))
		rc = find_exact_name(s, schema, name);
	free(bare_schema);
	free(bare_name);
	return rc;
}

static int find_at_each_dot(struct table_search *s, char *text)
{
	int rc = find_unquoted_name(s, NULL, text);

	for (char *dot = text; rc == 0 && (dot = strchr(dot + 1, '.')) && dot[1];) {
		*dot = '\0';
		rc = find_unquoted_name(s, text, dot + 1);
		*dot = '.';
	}
	return rc;
}

int db_find_table(struct db *db, const char *typed, struct db_table *table, struct error *err)
{
	struct table_search s = {db, typed, table, err};
	char *text = xstrdup(typed);
	int rc = find_at_each_dot(&s, text);

	/* SQL folds a name without quotes, so people are used to typing it in any case. */
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	if (rc == 0 && !table->sql && strcmp(text, typed) != 0 && !strpbrk(typed, "\"`"))
		rc = find_at_each_dot(&s, text);
	free(text);
	if (rc < 0 || table->sql)
		return rc;
	error_set(err, ERR_FAILED, "there is no table or view '%s' that this user may read", typed);
	return error_add_hint(err,
			      "check the database in the URL, the schema (SCHEMA.TABLE), the case "
			      "of the name, and that the user has been granted SELECT");
}

void db_table_index_columns(struct db_table *table)
{
	table->column_indexes = json_object();
	/* Backwards, so that the first of a query's duplicate names is the one kept. */
	for (size_t i = table->count; i-- > 0;)
		json_object_set_new_nocheck(table->column_indexes, table->columns[i].name,
					    json_integer((json_int_t)i));
}

const struct db_table_column *db_table_find_column(const struct db_table *table, const char *name)
{
	const json_t *index = json_object_get(table->column_indexes, name);

	return index ? &table->columns[json_integer_value(index)] : NULL;
}

void db_table_release(struct db_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		free(table->columns[i].name);
		free(table->columns[i].comment);
		free(table->columns[i].type_name);
	}
	free(table->columns);
	json_decref(table->column_indexes);
	free(table->sql);
	free(table->name);
	free(table->identity);
	list_release(&table->key);
	*table = (struct db_table){0};
}
