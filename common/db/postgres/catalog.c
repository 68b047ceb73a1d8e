/* PostgreSQL: tables, and the types of a query's columns. */
#include "base/memory.h"
#include "db/dialect.h"
#include "db/postgres/driver.h"

#define NUMERIC_OID 1700
#define MONEY_OID 790
#define MONEY_DIGITS 19
#define TYPMOD_OFFSET 4

/* Built-in types keep their object ids for ever. A domain is described as its base type. */
static const struct {
	Oid oid;
	Oid array_oid; /* if we write its arrays as JSON, which spares the server the work */
	enum postgres_wire_type wire_type;
	enum type_kind kind;
} built_in[] = {
	{16, 1000, PG_BOOL, TYPE_BOOL},
	{17, 0, PG_BYTEA, TYPE_BYTES},
	{19, 0, PG_TEXT, TYPE_STRING},
	{20, 1016, PG_INT8, TYPE_INT64},
	{21, 1005, PG_INT2, TYPE_INT64},
	{23, 1007, PG_INT4, TYPE_INT64},
	{25, 1009, PG_TEXT, TYPE_STRING},
	{26, 0, PG_OID, TYPE_INT64},
	{114, 0, PG_TEXT, TYPE_JSON},
	{700, 1021, PG_FLOAT4, TYPE_FLOAT64},
	{701, 1022, PG_FLOAT8, TYPE_FLOAT64},
	{MONEY_OID, 0, PG_MONEY, TYPE_DECIMAL},
	{1042, 1014, PG_TEXT, TYPE_STRING},
	{1043, 1015, PG_TEXT, TYPE_STRING},
	{1082, 0, PG_DATE, TYPE_DATE},
	{1083, 0, PG_TIME, TYPE_TIME},
	{1114, 0, PG_TIMESTAMP, TYPE_DATETIME},
	{1184, 0, PG_TIMESTAMP, TYPE_TIMESTAMP},
	{NUMERIC_OID, 1231, PG_NUMERIC, TYPE_DECIMAL},
	{2950, 2951, PG_UUID, TYPE_STRING},
	{3802, 0, PG_JSONB, TYPE_JSON},
};

/* A range of ctid covers those blocks in each partition. Before version 14 it scans them all. */
static int count_blocks(struct db *db, const struct db_table *table, int64_t *blocks,
			struct error *err)
{
	struct db_result r;

	if (!table->has_xmin || PQserverVersion(postgres_get_connection(db)->conn) < 140000)
		return 0;
	char *name = postgres_quote_literal(table->sql);
	int rc = db_query(
		db, &r, err,
		POSTGRES_TREE_SQL
		"SELECT 1 + max(pg_catalog.pg_relation_size(oid)) / "
		"pg_catalog.current_setting('block_size')::int8, bool_and(relkind = 'p' OR relam = "
		"(SELECT oid FROM pg_catalog.pg_am WHERE amname = 'heap')) "
		"FROM tree JOIN pg_catalog.pg_class USING (oid)",
		name);
	free(name);
	if (rc < 0)
		return -1;
	*blocks = db_cell_equals(&r, 0, 1, "t") ? db_get_cell_int(&r, 0, 0) : 0;
	db_result_release(&r);
	return 0;
}

static int read_columns(struct db *db, const char *oid, struct db_table *table, struct error *err)
{
	struct db_result r;

	if (db_query(
		    db, &r, err,
		    /* From version 18, attnotnull is also set for a NOT VALID constraint. */
		    "SELECT attname, description, attnotnull AND attnum <> ALL (ARRAY("
		    "SELECT conkey[1] FROM pg_catalog.pg_constraint "
		    "WHERE conrelid = %s AND contype = 'n' AND NOT convalidated)), "
		    "attnum, atttypid IN (1114, 1184) FROM pg_catalog.pg_attribute "
		    "LEFT JOIN pg_catalog.pg_description ON objoid = attrelid AND objsubid = attnum "
		    "AND classoid = 'pg_catalog.pg_class'::regclass "
		    "WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
		    oid, oid) < 0)
		return -1;
	table->count = r.rows;
	table->columns = xcalloc(r.rows, sizeof(*table->columns));
	for (size_t i = 0; i < r.rows; i++)
		table->columns[i] = (struct db_table_column){
			.name = xstrdup(db_get_cell(&r, i, 0)),
			.comment = xstrdup_or_null(db_get_cell(&r, i, 1)),
			.is_nullable = !db_cell_equals(&r, i, 2, "t"),
			.is_time = db_cell_equals(&r, i, 4, "t"),
			.number = (int)db_get_cell_int(&r, i, 3),
		};
	db_table_index_columns(table);
	db_result_release(&r);
	return 0;
}

static struct db_table_column *find_column_by_number(struct db_table *table, long number)
{
	for (size_t i = 0; i < table->count; i++)
		if (table->columns[i].number == number)
			return &table->columns[i];
	return NULL;
}

static int read_indexes(struct db *db, const char *oid, struct db_table *table, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err,
		     "SELECT indkey, indnkeyatts, indisprimary FROM pg_catalog.pg_index "
		     "WHERE indrelid = %s AND indisvalid AND indpred IS NULL",
		     oid) < 0)
		return -1;
	for (size_t i = 0; i < r.rows; i++) {
		char *numbers = r.cells[i * r.columns];

		for (int64_t index = 0; index < db_get_cell_int(&r, i, 1); index++) {
			struct db_table_column *c =
				find_column_by_number(table, strtol(numbers, &numbers, 10));

			if (c && index == 0)
				c->leads_index = true;
			if (c && db_cell_equals(&r, i, 2, "t"))
				list_append(&table->key, c->name);
		}
	}
	db_result_release(&r);
	return 0;
}

static int fill_table(struct db *db, const struct db_result *r, struct db_table *table,
		      struct error *err)
{
	const char *oid = db_get_cell(r, 0, 0), *schema = db_get_cell(r, 0, 1),
		   *name = db_get_cell(r, 0, 2);
	char kind = db_get_cell(r, 0, 3)[0];
	bool has_children = kind == 'r' && db_cell_equals(r, 0, 4, "t");

	table->sql = db_qualify_name(db, schema, name);
	table->name = xasprintf("%s.%s", schema, name);
	table->identity = xasprintf("%s.%s", PQdb(postgres_get_connection(db)->conn), table->sql);
	table->estimated_rows = db_get_cell_int(r, 0, 5);
	table->has_children = has_children;
	table->has_xmin = kind == 'r' || kind == 'p' || kind == 'm';
	if (read_columns(db, oid, table, err) < 0 || read_indexes(db, oid, table, err) < 0)
		return -1;
	/* Its constraints do not bind the tables that inherit from it, whose rows it shows. */
	if (has_children)
		list_release(&table->key);
	/* Nothing enforces a foreign table's NOT NULL either. */
	for (size_t i = 0; (has_children || kind == 'f') && i < table->count; i++)
		table->columns[i].is_nullable = true;
	return 1;
}

static int find_table(struct db *db, const char *schema, const char *name, struct db_table *table,
		      struct error *err)
{
	char *qualified = db_qualify_name(db, schema, name),
	     *literal = postgres_quote_literal(qualified);
	struct db_result r;
	int rc = db_query(
		db, &r, err,
		"SELECT c.oid, nspname, relname, relkind, relhassubclass, GREATEST(reltuples, 0)::int8 "
		"FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
		"WHERE c.oid = pg_catalog.to_regclass(%s) AND relkind IN ('r', 'p', 'v', 'm', 'f')",
		literal);

	free(qualified);
	free(literal);
	if (rc < 0)
		return -1;
	rc = r.rows ? fill_table(db, &r, table, err) : 0;
	db_result_release(&r);
	return rc;
}

/* The scale may be negative, or larger than the precision. */
static struct type decode_numeric_typmod(int typmod)
{
	if (typmod < TYPMOD_OFFSET)
		return (struct type){.kind = TYPE_DECIMAL};
	int precision = (typmod - TYPMOD_OFFSET) >> 16;
	int scale = (((typmod - TYPMOD_OFFSET) & 0x7ff) ^ 0x400) - 0x400;
	if (scale < 0)
		return (struct type){TYPE_DECIMAL, precision - scale, 0};
	return (struct type){TYPE_DECIMAL, precision > scale ? precision : scale, scale};
}

static int classify_money(struct db *db, struct db_column *column, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, "SELECT pg_catalog.scale(0::money::numeric)") < 0)
		return -1;
	column->type = (struct type){TYPE_DECIMAL, MONEY_DIGITS, (int)db_get_cell_int(&r, 0, 0)};
	db_result_release(&r);
	return 0;
}

static int classify_other(struct db *db, struct db_column *column, struct error *err)
{
	struct db_result r;

	if (db_query(
		    db, &r, err,
		    "SELECT typtype = 'e', typcategory = 'A' OR typname = 'hstore', "
		    "(WITH RECURSIVE bases (id) AS (SELECT t.typelem UNION SELECT typbasetype "
		    "FROM pg_catalog.pg_type JOIN bases ON oid = id) SELECT bool_or(id = %d) FROM bases) "
		    "FROM pg_catalog.pg_type t WHERE oid = %u",
		    MONEY_OID, column->source_type) < 0)
		return -1;
	bool is_json = db_cell_equals(&r, 0, 1, "t");
	column->wire_type = db_cell_equals(&r, 0, 0, "t") ? PG_TEXT : PG_AS_TEXT;
	if (is_json)
		column->wire_type = PG_AS_JSON;
	if (db_cell_equals(&r, 0, 2, "t"))
		column->wire_type = PG_MONEY_ARRAY;
	column->type.kind = is_json ? TYPE_JSON : TYPE_STRING;
	db_result_release(&r);
	return 0;
}

/* `index_by_type` holds the first column of each type that needed a catalog query. */
static int classify_column(struct db *db, struct db_columns *columns, size_t index, int typmod,
			   json_t *index_by_type, struct error *err)
{
	struct db_column *column = &columns->items[index];

	for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++) {
		if (built_in[i].array_oid == column->source_type) {
			column->wire_type = PG_ARRAY;
			column->element_wire_type = built_in[i].wire_type;
			column->type.kind = TYPE_JSON;
			return 0;
		}
		if (built_in[i].oid != column->source_type)
			continue;
		column->wire_type = built_in[i].wire_type;
		column->type.kind = built_in[i].kind;
		if (column->wire_type == PG_NUMERIC)
			column->type = decode_numeric_typmod(typmod);
		return column->wire_type == PG_MONEY ? classify_money(db, column, err) : 0;
	}
	char oid[sizeof("4294967295")];

	snprintf(oid, sizeof(oid), "%u", column->source_type);
	const json_t *earlier = json_object_get(index_by_type, oid);
	if (!earlier) {
		json_object_set_new(index_by_type, oid, json_integer((json_int_t)index));
		return classify_other(db, column, err);
	}
	column->wire_type = columns->items[json_integer_value(earlier)].wire_type;
	column->type = columns->items[json_integer_value(earlier)].type;
	return 0;
}

int postgres_describe_query(struct db *db, const char *sql, struct db_columns *columns,
			    struct error *err)
{
	/* Planned and run, not only parsed, so that partitions are locked too. */
	char *empty = xasprintf(DB_READER_TAG "SELECT * FROM (%s\n) AS q LIMIT 0", sql);
	PGresult *result = postgres_execute(postgres_get_connection(db), empty, err);
	json_t *index_by_type = json_object();
	int rc = result ? 0 : -1;

	free(empty);
	columns->items = xcalloc((size_t)PQnfields(result), sizeof(*columns->items));
	for (int i = 0; rc == 0 && i < PQnfields(result); i++) {
		columns->items[columns->count++] = (struct db_column){
			.name = xstrdup(PQfname(result, i)),
			.width = PQfmod(result, i) < 0 ? 6 : (unsigned)PQfmod(result, i),
			.source_type = PQftype(result, i),
			.source_table = PQftable(result, i),
			.source_column = PQftablecol(result, i),
		};
		rc = classify_column(db, columns, (size_t)i, PQfmod(result, i), index_by_type, err);
	}
	json_decref(index_by_type);
	PQclear(result);
	return rc;
}

/* Those that a column owns or that its default calls. Where the cursor is not known to be one
 * table's column, as in a view or an expression, any column of what is read could be it. */
static const char unordered_sequences_sql[] =
	"SELECT seqrelid::regclass, seqcache, seqincrement > 0 AND NOT seqcycle "
	"FROM pg_catalog.pg_sequence JOIN ("
	"SELECT objid, refobjid, refobjsubid FROM pg_catalog.pg_depend "
	"WHERE classid = 'pg_catalog.pg_class'::regclass AND refclassid = classid "
	"UNION ALL SELECT refobjid, adrelid, adnum FROM pg_catalog.pg_depend "
	"JOIN pg_catalog.pg_attrdef d ON classid = 'pg_catalog.pg_attrdef'::regclass AND objid = d.oid"
	") AS feeds (sequence, relation, number) ON sequence = seqrelid "
	"WHERE (seqcache > 1 OR seqincrement < 0 OR seqcycle) AND CASE WHEN EXISTS "
	"(SELECT FROM pg_catalog.pg_class WHERE oid = %u AND relkind IN ('r', 'p')) "
	"THEN relation = %u AND number = %d ELSE relation = ANY (" RELATIONS_READ ") END";

static int check_sequence_order(struct db *db, const struct db_column *column, struct error *err)
{
	struct db_result r;

	if (db_query(db, &r, err, unordered_sequences_sql, column->source_table,
		     column->source_table, column->source_column) < 0)
		return -1;
	bool is_rejected = r.rows > 0, is_ascending = db_cell_equals(&r, 0, 2, "t");
	if (is_rejected && is_ascending) {
		error_set(err, ERR_FAILED,
			  "sequence %s has CACHE %s, so sessions use its values out of order and "
			  "the cursor would miss rows",
			  db_get_cell(&r, 0, 0), db_get_cell(&r, 0, 1));
		error_add_hint(err, "ALTER SEQUENCE %s CACHE 1;", db_get_cell(&r, 0, 0));
	} else if (is_rejected) {
		error_set(err, ERR_FAILED,
			  "sequence %s falls or cycles, so the cursor would miss rows",
			  db_get_cell(&r, 0, 0));
	}
	db_result_release(&r);
	return is_rejected ? error_add_hint(err, "or use --cursor xmin") : 0;
}

const struct db_catalog_ops postgres_catalog_ops = {
	.find_table = find_table,
	.check_sequence_order = check_sequence_order,
	.count_blocks = count_blocks,
};
