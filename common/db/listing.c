#include "db/listing.h"

#include "base/memory.h"
#include "db/dialect.h"

static bool get_flag(const struct db_result *r, size_t row, size_t column)
{
	return db_cell_equals(r, row, column, "1");
}

static void add_tables(struct db_listing *listing, struct db *db, const struct db_result *r,
		       json_t *index_by_id)
{
	listing->count = r->rows;
	listing->tables = xcalloc(r->rows + 1, sizeof(*listing->tables));
	for (size_t i = 0; i < r->rows; i++) {
		const char *schema = db_get_cell(r, i, DB_TABLES_SCHEMA);
		const char *name = db_get_cell(r, i, DB_TABLES_NAME);

		listing->tables[i] = (struct db_listed_table){
			.table.sql = db_qualify_name(db, schema, name),
			.table.name = xasprintf("%s.%s", schema, name),
			.table.estimated_rows = MAX(db_get_cell_int(r, i, DB_TABLES_ROWS), 0),
			.table.has_xmin = get_flag(r, i, DB_TABLES_HAS_XMIN),
			.table.has_children = get_flag(r, i, DB_TABLES_HAS_CHILDREN),
			.id = xstrdup(db_get_cell(r, i, DB_TABLES_ID)),
			.schema = xstrdup(schema),
			.name = xstrdup(name),
			.byte_count = MAX(db_get_cell_int(r, i, DB_TABLES_BYTES), 0),
			.is_in_default_schema = get_flag(r, i, DB_TABLES_IS_IN_DEFAULT_SCHEMA),
			.is_view = get_flag(r, i, DB_TABLES_IS_VIEW),
			.is_subscribed = get_flag(r, i, DB_TABLES_IS_SUBSCRIBED),
		};
		json_object_set_new_nocheck(index_by_id, listing->tables[i].id,
					    json_integer((json_int_t)i));
	}
}

static struct db_listed_table *find_by_id(const struct db_listing *listing,
					  const json_t *index_by_id, const char *id)
{
	const json_t *index = json_object_get(index_by_id, id);

	return index ? &listing->tables[json_integer_value(index)] : NULL;
}

static void add_column(struct db_table *table, const struct db_result *r, size_t row)
{
	table->columns = xreallocarray(table->columns, table->count + 1, sizeof(*table->columns));
	table->columns[table->count++] = (struct db_table_column){
		.name = xstrdup(db_get_cell(r, row, DB_COLUMNS_NAME)),
		.type_name = xstrdup(db_get_cell(r, row, DB_COLUMNS_TYPE) ?: ""),
		.comment = xstrdup_or_null(db_get_cell(r, row, DB_COLUMNS_COMMENT)),
		.is_nullable = get_flag(r, row, DB_COLUMNS_IS_NULLABLE),
		.is_time = get_flag(r, row, DB_COLUMNS_IS_TIME),
		.is_set_on_update = get_flag(r, row, DB_COLUMNS_IS_SET_ON_UPDATE),
	};
}

static void add_columns(struct db_listing *listing, const struct db_result *r,
			const json_t *index_by_id)
{
	for (size_t row = 0; row < r->rows; row++) {
		struct db_listed_table *listed =
			find_by_id(listing, index_by_id, db_get_cell(r, row, DB_COLUMNS_TABLE_ID));

		if (listed)
			add_column(&listed->table, r, row);
	}
	for (size_t i = 0; i < listing->count; i++)
		db_table_index_columns(&listing->tables[i].table);
}

/* The rows from `first` up to `end` are the columns of one index. */
static void add_index(struct db_listed_table *listed, const struct db_result *r, size_t first,
		      size_t end)
{
	struct db_table *table = &listed->table;
	bool is_primary = get_flag(r, first, DB_INDEXES_IS_PRIMARY);
	bool is_key = get_flag(r, first, DB_INDEXES_IS_UNIQUE);
	struct list *key = is_primary ? &table->key : &listed->unique_key;

	for (size_t row = first; row < end; row++) {
		const char *name = db_get_cell(r, row, DB_INDEXES_COLUMN);
		const struct db_table_column *column =
			name ? db_table_find_column(table, name) : NULL;

		if (column && row == first)
			table->columns[column - table->columns].leads_index = true;
		is_key &= column && (is_primary || !column->is_nullable);
	}
	if (!is_key || key->count)
		return;
	for (size_t row = first; row < end; row++)
		if (!list_has(key, db_get_cell(r, row, DB_INDEXES_COLUMN)))
			list_append(key, db_get_cell(r, row, DB_INDEXES_COLUMN));
}

static void add_indexes(struct db_listing *listing, const struct db_result *r,
			const json_t *index_by_id)
{
	for (size_t first = 0, end = 0; first < r->rows; first = end) {
		const char *table_id = db_get_cell(r, first, DB_INDEXES_TABLE_ID);
		struct db_listed_table *listed = find_by_id(listing, index_by_id, table_id);

		while (db_cell_equals(r, end, DB_INDEXES_TABLE_ID, table_id) &&
		       db_cell_equals(r, end, DB_INDEXES_ID, db_get_cell(r, first, DB_INDEXES_ID)))
			end++;
		if (listed)
			add_index(listed, r, first, end);
	}
}

int db_listing_read(struct db_listing *listing, struct db *db, struct error *err)
{
	const struct db_listing_ops *ops = db->driver->listing;
	struct db_result tables = {0}, columns = {0}, indexes = {0};
	json_t *index_by_id = json_object();
	int rc = 0;

	if (db_query(db, &tables, err, "%s", ops->tables_sql) < 0 ||
	    db_query(db, &columns, err, "%s", ops->columns_sql) < 0 ||
	    db_query(db, &indexes, err, "%s", ops->indexes_sql) < 0) {
		rc = error_wrap(err, "cannot list the tables");
	} else {
		add_tables(listing, db, &tables, index_by_id);
		add_columns(listing, &columns, index_by_id);
		add_indexes(listing, &indexes, index_by_id);
	}
	db_result_release(&tables);
	db_result_release(&columns);
	db_result_release(&indexes);
	json_decref(index_by_id);
	return rc;
}

void db_listing_release(struct db_listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		struct db_listed_table *listed = &listing->tables[i];

		db_table_release(&listed->table);
		list_release(&listed->unique_key);
		free(listed->id);
		free(listed->schema);
		free(listed->name);
		free(listed->version);
		free(listed->error);
	}
	free(listing->tables);
}
