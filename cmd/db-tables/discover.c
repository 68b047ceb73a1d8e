#include "discover.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/log.h"
#include "db/dialect.h"
#include "protocol/column_name.h"

#include <ctype.h>
#include <inttypes.h>

/* The complete name must match, since password_updated_at moves with only some writes. `keywords`
 * ends with NULL. */
static bool is_time_named(const struct db_table_column *column, const char *const *keywords)
{
	static const char *const prefixes[] = {"",	   "last", "date", "time",
					       "datelast", "row",  "gmt",  "sys"};
	static const char *const suffixes[] = {"",	   "at",	"on", "time", "date",
					       "datetime", "timestamp", "ts", "dt",   "atutc",
					       "日時",	   "時刻",	"日"};
	struct buf name = {0};
	bool is_match = false;

	if (!column->is_time)
		return false;
	for (const char *c = column->name; *c; c++)
		if (*c != '_' && *c != ' ')
			buf_add_char(&name, (char)tolower((unsigned char)*c));
	for (size_t b = 0; !is_match && b < ARRAY_LENGTH(prefixes); b++) {
		for (size_t s = 0; keywords[s]; s++) {
			size_t first = strlen(prefixes[b]), second = strlen(keywords[s]);

			if (strncmp(buf_get_text(&name), prefixes[b], first) != 0 ||
			    strncmp(name.data + first, keywords[s], second) != 0)
				continue;
			for (size_t a = 0; a < ARRAY_LENGTH(suffixes); a++)
				is_match |= strcmp(name.data + first + second, suffixes[a]) == 0;
		}
	}
	buf_release(&name);
	return is_match;
}

/* How sure it is that every write sets the column: 0 for not at all. */
static int rank_update_time(const struct db_table_column *column)
{
	static const char *const keywords[] = {"updated",      "update",  "modified", "modify",
					       "modification", "changed", "upd",      "更新",
					       "最終更新",     NULL};

	return column->is_time && column->is_set_on_update ? 2 : is_time_named(column, keywords);
}

const struct db_table_column *find_creation_column(const struct db_table *table,
						   const struct db_table_column *update_column)
{
	static const char *const keywords[] = {"created", "create", "creation", "inserted",
					       "insert",  "作成",   "登録",	NULL};

	/* Of another type, it could be in another time zone. */
	for (size_t i = 0; i < table->count; i++)
		if (&table->columns[i] != update_column &&
		    is_time_named(&table->columns[i], keywords) &&
		    text_is_equal(table->columns[i].type_name, update_column->type_name))
			return &table->columns[i];
	return NULL;
}

const struct db_table_column *find_update_column(const struct db_table *table)
{
	const struct db_table_column *best = NULL;
	int best_score = 0;

	for (const struct db_table_column *c = table->columns; c < table->columns + table->count;
	     c++) {
		int rank = rank_update_time(c);
		int score = rank ? 8 * c->leads_index + 2 * rank + !c->is_nullable : 0;

		if (score > best_score) {
			best = c;
			best_score = score;
		}
	}
	return best;
}

/* As --key takes it. */
static char *format_key(const struct list *key)
{
	struct buf text = {0};

	for (size_t i = 0; i < key->count; i++) {
		const char *name = key->items[i];
		bool needs_quotes = strpbrk(name, ",\" ") || strcmp(name, "-") == 0;

		buf_printf(&text, "%s%s", i ? "," : "", needs_quotes ? "\"" : "");
		for (; *name; name++)
			buf_printf(&text, "%s%c", *name == '"' ? "\"" : "", *name);
		buf_add_text(&text, needs_quotes ? "\"" : "");
	}
	return key->count ? buf_detach(&text) : NULL;
}

void table_entry_set_strategy(struct table_entry *entry, const struct db_listed_table *listed)
{
	const struct db_table *table = &listed->table;
	const struct list *key = table->key.count ? &table->key : &listed->unique_key;
	const struct db_table_column *cursor = find_update_column(table);
	const char *strategy = "replace", *name = cursor ? cursor->name : NULL;
	const char *indexed = NULL;

	if (cursor)
		indexed = cursor->leads_index ? "yes" : "no";

	if (key->count && cursor && (cursor->leads_index || !listed->is_large)) {
		strategy = "cursor";
	} else if (key->count && listed->is_large && table->has_xmin) {
		strategy = name = "xmin";
		indexed = "scan";
	} else if (key->count && listed->is_large) {
		strategy = "diff";
	}
	entry->fields[FIELD_KEY] = format_key(key);
	entry->fields[FIELD_CURSOR] = xstrdup_or_null(name);
	entry->fields[FIELD_INDEXED] = xstrdup_or_null(indexed);
	entry->fields[FIELD_ROWS] = xasprintf("%" PRId64, table->estimated_rows);
	entry->fields[FIELD_STRATEGY] = xstrdup(strategy);
}

const char *get_table_argument(const struct db *db, const struct db_listed_table *listed)
{
	/* A saved list should work with another URL. */
	const char *unquoted =
		db->driver->dialect->names_schema_in_url ? listed->name : listed->table.name;
	bool needs_no_quotes = !strpbrk(listed->schema, ".\"`#") &&
			       !strpbrk(listed->name, ".\"`#") && strcmp(unquoted, "-") != 0 &&
			       *unquoted != ' ' && unquoted[strlen(unquoted) - 1] != ' ';

	return needs_no_quotes ? unquoted : listed->table.sql;
}

void table_entry_set_names(struct table_entry *entry, const struct db *db,
			   const struct db_listed_table *listed)
{
	char *target = listed->is_in_default_schema
			       ? xstrdup(listed->name)
			       : xasprintf("%s__%s", listed->schema, listed->name);

	entry->fields[FIELD_TABLE] = xstrdup(get_table_argument(db, listed));
	entry->fields[FIELD_TARGET] = table_name_map(target);
	free(target);
}

static void add_entry(struct table_list *tables, const struct db *db,
		      struct db_listed_table *listed)
{
	struct table_entry *entry = table_list_add(tables);

	if (listed->error)
		log_note("%s", listed->error);
	/* Without db-extract --only, it shows rows that its constraints do not bind. */
	if (listed->table.has_children) {
		list_release(&listed->table.key);
		list_release(&listed->unique_key);
	}
	table_entry_set_names(entry, db, listed);
	table_entry_set_strategy(entry, listed);
}

int discover_tables(struct table_list *tables, struct db *db, struct globs *globs, int64_t large,
		    struct error *err)
{
	struct db_listing listing = {0};
	int rc = db_listing_read(&listing, db, err);

	for (size_t i = 0; i < listing.count; i++) {
		struct db_listed_table *listed = &listing.tables[i];

		if (!listed->is_view && globs_select_table(globs, listed->name, listed->table.name))
			listed->probe =
				listed->table.estimated_rows ? DB_PROBE_ACCESS : DB_PROBE_COUNT;
	}
	if (rc == 0)
		rc = db_listing_probe(&listing, db, large, err);
	for (size_t i = 0; rc == 0 && i < listing.count; i++)
		if (listing.tables[i].probe != DB_PROBE_NONE)
			add_entry(tables, db, &listing.tables[i]);
	db_listing_release(&listing);
	return rc;
}
