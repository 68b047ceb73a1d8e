#include "inspect.h"

#include "base/memory.h"
#include "base/text.h"
#include "db/activity.h"
#include "db/dialect.h"

/* An estimate of this many times the threshold is not checked by counting. */
#define TRUSTED_ESTIMATE_FACTOR 10

/* One line of the output. */
struct inspected_table {
	struct table_entry entry;
	size_t listing_index;
	bool is_selected;
};

struct inspection {
	const struct inspect_request *request;
	struct db *db;
	struct db_listing listing;
	struct inspected_table *tables;
	size_t count;
	char *server;
	int64_t data_time; /* or UNKNOWN_TIME */
};

static void add_database_tables(struct inspection *s)
{
	const struct list *views = s->request->views;

	s->tables = xcalloc(s->listing.count + 1, sizeof(*s->tables));
	for (size_t i = 0; i < s->listing.count; i++) {
		const struct db_listed_table *listed = &s->listing.tables[i];

		if (listed->is_view && !list_has(views, listed->name) &&
		    !list_has(views, listed->table.name))
			continue;
		struct inspected_table *table = &s->tables[s->count++];
		table->listing_index = i;
		table->is_selected =
			globs_select_table(s->request->globs, listed->name, listed->table.name);
		table_entry_set_names(&table->entry, s->db, listed);
	}
}

static int add_saved_table(struct inspection *s, const struct table_entry *saved,
			   const json_t *index, struct error *err)
{
	struct inspected_table *table = &s->tables[s->count++];

	for (size_t i = 0; i < FIELD_COUNT; i++)
		table->entry.fields[i] = xstrdup_or_null(saved->fields[i]);
	/* The listing lacks partitions, and other spellings of a name. */
	table->listing_index = index ? (size_t)json_integer_value(index) : s->listing.count;
	if (!index && db_listing_add_table(&s->listing, s->db, saved->fields[FIELD_TABLE], err) < 0)
		return -1;
	const struct db_listed_table *listed = &s->listing.tables[table->listing_index];
	const char *names[] = {saved->fields[FIELD_TABLE], saved->fields[FIELD_TARGET],
			       listed->table.name, listed->name ?: listed->table.name};
	table->is_selected = globs_select_names(s->request->globs, names, ARRAY_LENGTH(names));
	return 0;
}

static int add_saved_tables(struct inspection *s, struct error *err)
{
	const struct table_list *saved = s->request->saved;
	json_t *index_by_name = json_object();
	int rc = 0;

	for (size_t i = 0; i < s->listing.count; i++)
		json_object_set_new_nocheck(index_by_name,
					    get_table_argument(s->db, &s->listing.tables[i]),
					    json_integer((json_int_t)i));
	s->tables = xcalloc(saved->count + 1, sizeof(*s->tables));
	for (size_t i = 0; rc == 0 && i < saved->count; i++) {
		const struct table_entry *entry = &saved->entries[i];

		rc = add_saved_table(
			s, entry, json_object_get(index_by_name, entry->fields[FIELD_TABLE]), err);
	}
	json_decref(index_by_name);
	return rc;
}

static int check_targets(const struct inspection *s, struct error *err)
{
	struct table_list selected = {0};

	for (size_t i = 0; i < s->count; i++)
		if (s->tables[i].is_selected)
			*table_list_add(&selected) = s->tables[i].entry;
	int rc = table_list_check_targets(&selected, err);
	free(selected.entries); /* the fields are borrowed */
	return rc;
}

static enum db_probe choose_probe(const struct db_listed_table *listed, int64_t large_row_count)
{
	int64_t estimate = listed->table.estimated_rows;

	/* Counting a view's rows may cost as much as reading them. */
	if ((listed->is_view && !listed->table.has_xmin) ||
	    estimate >= TRUSTED_ESTIMATE_FACTOR * large_row_count)
		return DB_PROBE_ACCESS;
	if (estimate >= large_row_count || !listed->id || listed->table.count == 0)
		return DB_PROBE_COUNT;
	return DB_PROBE_VERSION;
}

static int read_data_time(struct inspection *s, struct error *err)
{
	struct db_data_time data = {0};
	int rc = s->db->driver->activity->get_data_time(s->db, &data, err);

	s->data_time = data.lag_hint ? UNKNOWN_TIME : data.time;
	free(data.lag_hint);
	return rc;
}

static int read_tables(struct inspection *s, struct error *err)
{
	int64_t large_row_count = s->request->large_row_count;

	if (read_data_time(s, err) < 0 || db_listing_read(&s->listing, s->db, err) < 0)
		return -1;
	if (!s->request->saved)
		add_database_tables(s);
	else if (add_saved_tables(s, err) < 0)
		return -1;
	if (check_targets(s, err) < 0)
		return -1;
	for (size_t i = 0; i < s->count; i++) {
		struct db_listed_table *listed = &s->listing.tables[s->tables[i].listing_index];

		if (s->tables[i].is_selected)
			listed->probe = choose_probe(listed, large_row_count);
	}
	return db_listing_probe(&s->listing, s->db, large_row_count, err);
}

static void set_text(json_t *object, const char *name, const char *text)
{
	json_object_set_new(object, name, text ? json_make_lossy_string(text) : json_null());
}

static void set_flag(json_t *object, const char *name, bool value)
{
	json_object_set_new(object, name, json_boolean(value));
}

static void add_discovered_cursor(json_t *object, const struct db *db, const struct db_table *table)
{
	const struct db_table_column *updated = find_update_column(table);
	const struct db_table_column *created =
		updated && updated->is_nullable ? find_creation_column(table, updated) : NULL;
	char *expression = created ? db_format_coalesce(db, updated->name, created->name) : NULL;

	set_text(object, "update_cursor", updated && !created ? updated->name : expression);
	set_flag(object, "update_cursor_indexed", updated && updated->leads_index);
	free(expression);
}

static void add_saved_cursor(json_t *object, char *const *fields)
{
	bool is_xmin = text_is_equal(fields[FIELD_CURSOR], "xmin") &&
		       !text_is_equal(fields[FIELD_STRATEGY], "cursor");

	set_text(object, "update_cursor", is_xmin ? NULL : fields[FIELD_CURSOR]);
	set_flag(object, "update_cursor_indexed", text_is_equal(fields[FIELD_INDEXED], "yes"));
}

static void add_details(json_t *object, const struct inspection *s, struct table_entry *entry,
			const struct db_listed_table *listed)
{
	const struct db_table *table = &listed->table;
	bool has_data_time = s->data_time != UNKNOWN_TIME && !listed->is_subscribed;
	char time_text[TIME_BUFFER_SIZE];
	json_t *columns = json_array();

	if (s->request->saved) {
		add_saved_cursor(object, entry->fields);
	} else {
		add_discovered_cursor(object, s->db, table);
		table_entry_set_strategy(entry, listed);
	}
	set_text(object, "key_option", entry->fields[FIELD_KEY]);
	set_text(object, "options", entry->fields[FIELD_OPTIONS]);
	set_text(object, "strategy", entry->fields[FIELD_STRATEGY]);
	json_object_set_new(object, "rows", json_integer(table->estimated_rows));
	set_flag(object, "large", listed->is_large);
	set_flag(object, "has_xmin", table->has_xmin);
	set_flag(object, "has_children", table->has_children);
	for (size_t i = 0; i < table->count; i++)
		json_array_append_new(columns, json_make_lossy_string(table->columns[i].name));
	json_object_set_new(object, "columns", columns);
	set_text(object, "server", s->server);
	set_text(object, "version", listed->version);
	set_text(object, "data_time",
		 has_data_time ? format_timestamp(time_text, s->data_time) : NULL);
	set_text(object, "error", listed->error);
}

static void add_line(struct buf *out, const struct inspection *s, struct inspected_table *table)
{
	const struct db_listed_table *listed = &s->listing.tables[table->listing_index];
	json_t *object = json_object();

	set_text(object, "table", table->entry.fields[FIELD_TABLE]);
	set_text(object, "name", listed->name ?: table->entry.fields[FIELD_TABLE]);
	set_text(object, "qualified_name", listed->table.name);
	set_text(object, "target", table->entry.fields[FIELD_TARGET]);
	set_flag(object, "selected", table->is_selected);
	if (table->is_selected)
		add_details(object, s, &table->entry, listed);
	buf_add_json(out, object);
	buf_add_char(out, '\n');
	json_decref(object);
}

int inspect_tables(struct buf *out, struct db *db, const struct inspect_request *request,
		   struct error *err)
{
	struct inspection s = {
		.request = request, .db = db, .server = db->driver->listing->format_server(db)};
	int rc = read_tables(&s, err);

	for (size_t i = 0; i < s.count; i++) {
		if (rc == 0)
			add_line(out, &s, &s.tables[i]);
		for (size_t k = 0; k < FIELD_COUNT; k++)
			free(s.tables[i].entry.fields[k]);
	}
	free(s.tables);
	free(s.server);
	db_listing_release(&s.listing);
	return rc;
}
