#include "ddl.h"

#include "base/memory.h"
#include "columns.h"
#include "table_definition.h"

#define PARTITIONS_PER_STATEMENT 100
#define SHORTER_NAME_HINT "choose a shorter DATABASE.TABLE"

struct ddl_writer {
	struct buf *sql;
	const struct ddl_request *r;
	bool is_athena;
};

static void add_name(const struct ddl_writer *w, const char *name)
{
	buf_add_quoted(w->sql, name, w->is_athena ? '`' : '"');
}

/* A backslash escapes in both dialects, but only Redshift doubles a quote. */
static void add_literal(const struct ddl_writer *w, const char *text)
{
	buf_add_char(w->sql, '\'');
	for (; *text; text++) {
		if (*text == '\'' || *text == '\\')
			buf_add_char(w->sql, w->is_athena ? '\\' : *text);
		buf_add_char(w->sql, *text);
	}
	buf_add_char(w->sql, '\'');
}

/* Copies `format`, with the next argument as a name for %N, as a literal for %L, and as it is for
 * %s. %T is the table. */
static void add_sql(const struct ddl_writer *w, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	for (const char *at = format; *at; at++) {
		if (*at != '%') {
			buf_add_char(w->sql, *at);
		} else if (*++at == 'T') {
			add_name(w, w->r->database);
			buf_add_char(w->sql, '.');
			add_name(w, json_get_text(w->r->table, "Name"));
		} else if (*at == 's') {
			buf_add_text(w->sql, va_arg(args, const char *));
		} else if (*at == 'N') {
			add_name(w, va_arg(args, const char *));
		} else {
			add_literal(w, va_arg(args, const char *));
		}
	}
	va_end(args);
}

static const char *get_dialect_type(const struct ddl_writer *w, const char *type)
{
	if (w->is_athena)
		return type;
	if (strcmp(type, "double") == 0)
		return "double precision";
	/* Spectrum has dates in delimited text and in Parquet, but is not said to in JSON. */
	if (strcmp(type, "date") == 0 && w->r->dialect == DDL_SPECTRUM && !w->r->d->is_parquet)
		type = "string";
	/* From JSON, Redshift takes no base64: it stays text. */
	if (strcmp(type, "binary") == 0 && w->r->d->is_parquet)
		return "varbyte(1024000)";
	return strcmp(type, "string") == 0 || strcmp(type, "binary") == 0 ? "varchar(65535)" : type;
}

static int check_name(const struct ddl_writer *w, const char *name, const char *hint,
		      struct error *err)
{
	if (w->is_athena || strlen(name) <= MAX_REDSHIFT_NAME_LENGTH)
		return 0;
	error_set(err, ERR_FAILED, "Redshift would truncate the name '%s' at %d bytes", name,
		  MAX_REDSHIFT_NAME_LENGTH);
	return error_add_hint(err, "%s", hint);
}

static int add_columns(const struct ddl_writer *w, const char *path, struct error *err)
{
	const json_t *columns = json_get_member(w->r->table, path), *column;
	const json_t *mappings = json_get_member(w->r->table, SERDE_SETTINGS_PATH);
	size_t i;

	json_array_foreach(columns, i, column) {
		const char *name = json_get_text(column, "Name");

		/* Spectrum is not said to apply mappings, so there a column has its member's name.
		 */
		if (!w->is_athena)
			name = serde_get_mapping(mappings, name) ?: name;
		if (check_name(w, name, RENAME_COLUMN_HINT, err) < 0)
			return -1;
		add_sql(w, "%s\n  %N %s", i ? "," : "(", name,
			get_dialect_type(w, json_get_text(column, "Type")));
		if (w->is_athena && json_get_member(column, "Comment"))
			add_sql(w, " COMMENT %L", json_get_text(column, "Comment"));
	}
	add_sql(w, "\n)");
	return 0;
}

static void add_settings(const struct ddl_writer *w, const char *clause, json_t *settings)
{
	const char *name;
	size_t count = 0;
	json_t *value;

	json_object_foreach(settings, name, value) {
		if (strcmp(name, "EXTERNAL") == 0)
			continue; /* the statement itself says so */
		add_sql(w, count++ ? "," : "\n%s (", clause);
		add_sql(w, "\n  %L = %L", name, json_string_value(value));
	}
	add_sql(w, count ? "\n)" : "");
}

static void add_partitions(const struct ddl_writer *w)
{
	const struct dataset *d = w->r->d;
	size_t count = json_array_size(d->partitions);

	for (size_t i = 0; i < count; i++) {
		const json_t *partition = json_array_get(d->partitions, i);
		const json_t *values = json_get_member(partition, "Values");
		char *url =
			xasprintf("%s%s", d->location, partition_get_directory(d->partitions, i));

		if (i % PARTITIONS_PER_STATEMENT == 0)
			add_sql(w, "\nALTER TABLE %T ADD IF NOT EXISTS");
		for (size_t k = 0; k < d->keys.count; k++)
			add_sql(w, "%s%N = %L", k ? ", " : "\n  PARTITION (", d->keys.items[k],
				json_string_value(json_array_get(values, k)));
		add_sql(w, ") LOCATION %L", url);
		if ((i + 1) % PARTITIONS_PER_STATEMENT == 0 || i + 1 == count)
			add_sql(w, ";\n");
		free(url);
	}
}

static void add_role(const struct ddl_writer *w)
{
	add_sql(w, w->r->iam_role ? "\nIAM_ROLE %L" : "\nIAM_ROLE default", w->r->iam_role);
}

static void add_database(const struct ddl_writer *w)
{
	if (w->is_athena) {
		add_sql(w, "CREATE DATABASE IF NOT EXISTS %N;\n\n", w->r->database);
		return;
	}
	add_sql(w, "CREATE EXTERNAL SCHEMA IF NOT EXISTS %N FROM DATA CATALOG DATABASE %L",
		w->r->database, w->r->database);
	add_sql(w, w->r->region ? "\nREGION %L" : "", w->r->region);
	add_role(w);
	add_sql(w, "\nCREATE EXTERNAL DATABASE IF NOT EXISTS;\n\n");
}

static void add_storage(const struct ddl_writer *w)
{
	const json_t *table = w->r->table;
	const struct dataset *d = w->r->d;
	json_t *settings = w->is_athena ? json_incref(json_get_member(table, "Parameters"))
					: table_build_spectrum_settings();

	if (!d->is_parquet)
		add_sql(w, "\nROW FORMAT SERDE %L", json_get_text(table, SERDE_PATH));
	if (!d->is_parquet && w->is_athena)
		add_settings(w, "WITH SERDEPROPERTIES",
			     json_get_member(table, SERDE_SETTINGS_PATH));
	add_sql(w, "\nSTORED AS %s\nLOCATION %L", d->is_parquet ? "PARQUET" : "TEXTFILE",
		d->location);
	add_settings(w, w->is_athena ? "TBLPROPERTIES" : "TABLE PROPERTIES", settings);
	json_decref(settings);
}

static int add_external_table(const struct ddl_writer *w, struct error *err)
{
	add_database(w);
	add_sql(w, "CREATE EXTERNAL TABLE %s%T ", w->is_athena ? "IF NOT EXISTS " : "");
	if (add_columns(w, "StorageDescriptor.Columns", err) < 0)
		return -1;
	add_sql(w, w->r->d->keys.count ? "\nPARTITIONED BY " : "");
	if (w->r->d->keys.count && add_columns(w, "PartitionKeys", err) < 0)
		return -1;
	add_storage(w);
	add_sql(w, ";\n");
	add_partitions(w);
	return 0;
}

static int check_in_records(const struct dataset *d, const struct column *column, struct error *err)
{
	if (!d->is_scanned || d->is_parquet || !column_is_key(d, column) ||
	    json_object_get(d->members, column->name))
		return 0;
	error_set(err, ERR_FAILED,
		  "COPY would leave '%s' NULL, since only the directories' names hold it",
		  column->name);
	return error_add_hint(
		err, "leave it out of --schema, or select it from --print-ddl spectrum's table");
}

/* COPY reads no value from a path, and takes Parquet's columns by position and JSON's by name. So
 * the table has every column of the files, under the files' names. */
static int add_copy_columns(const struct ddl_writer *w, struct error *err)
{
	const struct dataset *d = w->r->d;

	for (size_t i = 0; i < d->schema.count; i++) {
		const struct column *column = &d->schema.columns[i];
		const char *name = json_string_value(json_object_get(d->members, column->name))
					   ?: column->name;
		char type_name[TYPE_NAME_BUFFER_SIZE];
		const char *type = get_dialect_type(w, column_format_type(type_name, d, column));

		if (check_name(w, name, RENAME_COLUMN_HINT, err) < 0 ||
		    check_in_records(d, column, err) < 0)
			return -1;
		if (column->type.kind == TYPE_TIMESTAMP && !d->is_parquet)
			type = "timestamptz";
		else if (column->type.kind == TYPE_DATETIME)
			type = "timestamp";
		add_sql(w, "%s\n  %N %s", i ? "," : "(", name, type);
	}
	add_sql(w, "\n);\n");
	return 0;
}

static void add_copy_from(const struct ddl_writer *w, const char *url, bool is_manifest)
{
	const struct dataset *d = w->r->d;

	add_sql(w, "\nCOPY %T FROM %L", url);
	add_role(w);
	add_sql(w, is_manifest ? "\nMANIFEST" : "");
	if (d->is_parquet)
		add_sql(w, "\nFORMAT AS PARQUET;\n");
	else
		add_sql(w, "\nFORMAT AS JSON 'auto ignorecase'%s TIMEFORMAT 'auto';\n",
			d->is_gzip ? " GZIP" : "");
}

static int add_copy(const struct ddl_writer *w, struct error *err)
{
	const struct dataset *d = w->r->d;

	if (!w->r->manifest && !d->is_scanned) {
		error_set(err, ERR_USAGE,
			  "COPY from the location would load more than this run's files");
		return error_add_hint(err, "give lake-put --manifest, which lists them");
	}
	add_sql(w, "CREATE SCHEMA IF NOT EXISTS %N;\n\nCREATE TABLE IF NOT EXISTS %T ",
		w->r->database);
	if (add_copy_columns(w, err) < 0)
		return -1;
	if (w->r->manifest || d->keys.count == 0) {
		add_copy_from(w, w->r->manifest ?: d->location, w->r->manifest != NULL);
		return 0;
	}
	for (size_t i = 0; i < json_array_size(d->partitions); i++) {
		char *url =
			xasprintf("%s%s", d->location, partition_get_directory(d->partitions, i));

		add_copy_from(w, url, false);
		free(url);
	}
	return 0;
}

int ddl_add_statements(struct buf *sql, const struct ddl_request *request, struct error *err)
{
	const struct ddl_writer w = {sql, request, request->dialect == DDL_ATHENA};

	if (check_name(&w, request->database, SHORTER_NAME_HINT, err) < 0 ||
	    check_name(&w, json_get_text(request->table, "Name"), SHORTER_NAME_HINT, err) < 0)
		return -1;
	return request->dialect == DDL_REDSHIFT ? add_copy(&w, err) : add_external_table(&w, err);
}
