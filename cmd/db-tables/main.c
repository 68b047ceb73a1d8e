/* db-tables: list a database's tables with key, best cursor, size and strategy. */
#include "base/io.h"
#include "cli/cli.h"
#include "db/registry.h"
#include "db/url.h"
#include "discover.h"
#include "inspect.h"
#include "protocol/marker.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_LIST_SIZE (64 * MIB)
#define LOCK_TIMEOUT (2 * SECOND)

struct table_list_options {
	const char *url, *from;
	struct globs globs;
	struct list views;
	int large;
	bool inspect, schemes, json, heading;
};

static struct db *connect_database(const struct table_list_options *o, struct error *err)
{
	/* Whether policies may hide rows is for db-extract to decide. */
	const struct db_options options = {.timeout = DB_DEFAULT_TIMEOUT,
					   .lock_timeout = LOCK_TIMEOUT,
					   .allow_row_security = true};
	char *url = db_url_resolve(o->url, err);
	struct db *db = url ? db_connect(url, &options, err) : NULL;

	free(url);
	return db;
}

static int list_database(struct table_list *tables, struct table_list_options *o, struct error *err)
{
	struct db *db = connect_database(o, err);
	int rc = db ? discover_tables(tables, db, &o->globs, o->large, err) : -1;

	db_close(db);
	return rc;
}

static int read_list(struct table_list *tables, const char *path, struct error *err)
{
	struct buf text = {0};
	int rc = strcmp(path, "-") == 0
			 ? io_read_all(STDIN_FILENO, &text, MAX_LIST_SIZE, "the input", err)
			 : io_read_file(path, &text, MAX_LIST_SIZE, err);

	if (rc == 0)
		rc = table_list_parse(tables, buf_get_text(&text), text.length, err);
	buf_release(&text);
	return rc;
}

static int print_inspection(struct table_list_options *o, struct error *err)
{
	struct table_list saved = {0};
	struct inspect_request request = {o->from ? &saved : NULL, &o->globs, &o->views, o->large};
	struct buf out = {0};
	struct db *db = NULL;
	int rc = 0;

	if ((o->from && read_list(&saved, o->from, err) < 0) || !(db = connect_database(o, err)) ||
	    inspect_tables(&out, db, &request, err) < 0)
		rc = -1;
	db_close(db);
	if (rc == 0)
		rc = io_write(STDOUT_FILENO, out.data, out.length, "the output", err);
	buf_release(&out);
	table_list_release(&saved);
	list_release(&o->globs.matched);
	return rc;
}

static int list_file(struct table_list *tables, struct table_list_options *o, struct error *err)
{
	struct table_list all = {0};
	int rc = read_list(&all, o->from, err);

	for (struct table_entry *entry = all.entries; rc == 0 && entry < all.entries + all.count;
	     entry++) {
		if (globs_select_table(&o->globs, entry->fields[FIELD_TABLE],
				       entry->fields[FIELD_TARGET])) {
			*table_list_add(tables) = *entry;
			*entry = (struct table_entry){0};
		}
	}
	table_list_release(&all);
	return rc;
}

static int print_list(const struct table_list *tables, const struct table_list_options *o,
		      struct error *err)
{
	struct buf out = {0};

	/* An empty list is what a failed `db-tables >FILE` or a URL without its database leaves. */
	if (tables->count == 0) {
		error_set(err, ERR_FAILED, "there are no tables to list");
		return error_add_hint(err, "check %s, and any --exclude",
				      o->from ? "the saved list"
					      : "the URL's database, the user's grants");
	}
	if (!o->json && (o->heading || isatty(STDOUT_FILENO)))
		table_list_add_heading(&out);
	for (size_t i = 0; i < tables->count; i++) {
		if (o->json)
			table_entry_add_json(&out, &tables->entries[i]);
		else
			table_entry_add_tsv(&out, &tables->entries[i]);
	}
	int rc = io_write(STDOUT_FILENO, out.data, out.length, "the output", err);
	buf_release(&out);
	return rc;
}

static int print_schemes(struct error *err)
{
	struct buf out = {0};

	for (size_t i = 0; db_get_scheme(i); i++)
		buf_printf(&out, "%s\n", db_get_scheme(i));
	int rc = io_write(STDOUT_FILENO, out.data, out.length, "the output", err);
	buf_release(&out);
	return rc;
}

static int run_command(struct table_list_options *o, struct error *err)
{
	struct table_list tables = {0};

	if (o->schemes)
		return print_schemes(err);
	setlocale(LC_CTYPE, "C.UTF-8"); /* so that '?' in a glob is one character */
	if (o->inspect)
		return print_inspection(o, err);
	if (o->views.count)
		return error_set(err, ERR_USAGE, "--view needs --inspect");
	int rc = o->from ? list_file(&tables, o, err) : list_database(&tables, o, err);
	if (rc == 0 &&
	    (globs_check(&o->globs, err) < 0 || table_list_check_targets(&tables, err) < 0 ||
	     print_list(&tables, o, err) < 0))
		rc = -1;
	table_list_release(&tables);
	list_release(&o->globs.matched);
	return rc;
}

int main(int argc, char **argv)
{
	struct table_list_options o = {.large = 100000};
	const struct cli_option table[] = {
		CLI_LIST("include", "GLOB", &o.globs.include, "these tables only"),
		CLI_LIST("exclude", "GLOB", &o.globs.exclude, "not these tables"),
		CLI_INT("large", &o.large, 0, INT_MAX, "the rows that make a table large (100000)"),
		CLI_TEXT("from", "FILE|-", &o.from, "validate and normalize a saved list instead"),
		CLI_FLAG("heading", &o.heading, "name the fields first, as on a terminal"),
		CLI_FLAG("json", &o.json, "write one JSON object for each table"),
		CLI_FLAG("inspect", &o.inspect, "describe every table in JSON, with its version"),
		CLI_LIST("view", "NAME", &o.views, "with --inspect, this view too"),
		CLI_FLAG("schemes", &o.schemes, "list the kinds of URL instead"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "db-tables",
		.synopsis = "[URL] [OPTION]...",
		.summary = "List a database's tables with key, best cursor, size and strategy.",
		.example = "db-tables postgres://host/shop --exclude 'tmp_*' --heading >tables.tsv",
		.options = table,
		.operand = &o.url,
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_command(&o, &err);

	return cli_exit(&tool, rc, &err);
}
