/* The column options of both `in:` and `out:`, which work on a value one after the other. */
#include "translation.h"

#define OTHER_ZONE "times are written in the zone of --timezone, and this names another"
#define OTHER_FORMAT "only %Y-%m-%d, %H:%M:%S and both together are kept; format it in in.select"

static const struct known_option field_options[] = {
	{"description", IGNORED,
	 "an existing table keeps it; bq-load --schema sets it on a new one"},
	{"fields", REJECTED, "a RECORD cannot be loaded from a database; use JSON or STRING"},
	{0},
};

struct column_overrides {
	struct translation *t;
	json_t *read_as;   /* each column's type for db-extract */
	json_t *stored_as; /* and for bq-load */
	const char *in_zone, *out_zone, *out_format;
};

/* The stream type that has this text format, or NULL. */
static const char *find_format_type(const char *format)
{
	static const char *const formats[][2] = {
		{"%Y-%m-%d", "date"},
		{"%F", "date"},
		{"%H:%M:%S", "time"},
		{"%T", "time"},
		{"%Y-%m-%d %H:%M:%S", "datetime"},
		{"%Y-%m-%d %H:%M:%S.%6N", "datetime"},
		{"%F %T", "datetime"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
		if (strcmp(format, formats[i][0]) == 0)
			return formats[i][1];
	return NULL;
}

static void set_type(json_t *types, const char *column, const char *type)
{
	if (type)
		json_object_set_new_nocheck(types, column, json_string(type));
}

static void require_zone(struct column_overrides *c, struct section option, const char *zone,
			 const char *fallback)
{
	const char *default_zone = fallback ? fallback : "UTC";

	if (!is_jvm_zone(c->t, zone ? zone : default_zone))
		add_error(
			c->t, option, "timezone",
			zone ? OTHER_ZONE
			     : "Embulk wrote this time in default_timezone, which is not --timezone");
}

/* A time that Embulk wrote as text. Returns the stream type with the same text format. */
static const char *require_format_type(struct column_overrides *c, struct section option,
				       const char *format)
{
	const char *type = find_format_type(format);

	if (!type)
		add_error(c->t, option, "timestamp_format", OTHER_FORMAT);
	return type;
}

/* The stream type that `type`, or else `value_type`, asks for. NULL leaves the column's own. */
static const char *pop_in_type(struct translation *t, struct section option)
{
	static const char *const types[] = {"bool", "int64",	 "float64", "string",
					    "json", "timestamp", "float64"};
	int read = pop_choice(t, option, "value_type",
			      "boolean long double string json timestamp float "
			      "decimal date time array coalesce");
	int type = pop_choice(t, option, "type", "boolean long double string json timestamp");

	type = type < 0 ? read : type;
	return type >= 0 && type < (int)ARRAY_LENGTH(types) ? types[type] : NULL;
}

static void read_in_column(struct column_overrides *c, struct section option, const char *name)
{
	struct translation *t = c->t;
	const char *type = pop_in_type(t, option), *zone = pop_text(t, option, "timezone");
	const char *format = pop_text(t, option, "timestamp_format");

	if (type && strcmp(type, "string") == 0 && (format || zone)) {
		require_zone(c, option, zone, c->in_zone);
		type = format ? require_format_type(c, option, format) : type;
		set_type(c->stored_as, name, "STRING");
	}
	set_type(c->read_as, name, type);
	check_remaining_options(t, option, NULL);
}

/* The tools cannot choose columns by type, but they do follow an existing table's types. */
static void read_in_default(struct column_overrides *c, struct section option, const char *sql_type)
{
	struct translation *t = c->t;
	const char *type = pop_in_type(t, option), *zone = pop_text(t, option, "timezone");
	const char *format = pop_text(t, option, "timestamp_format");
	const char *own = find_word_index("DATE TIME DATETIME", sql_type) >= 0 ? sql_type : NULL;
	bool is_text = type && strcmp(type, "string") == 0;

	if (is_text && find_word_index("TIMESTAMP TIMESTAMPTZ", sql_type) >= 0) {
		add_error(t, option, "", "name each such column in in.column_options");
	} else if (is_text && own) {
		require_zone(c, option, zone, c->in_zone);
		if (format && find_word_index(own, find_format_type(format)) < 0)
			add_error(t, option, "timestamp_format", OTHER_FORMAT);
	}
	add_comment(t, option, "",
		    "an existing table's types are followed; a new one gets exact types");
	check_remaining_options(t, option, NULL);
}

static void read_column_options(struct column_overrides *c, const char *name,
				void (*read)(struct column_overrides *, struct section,
					     const char *))
{
	struct section all = pop_section(c->t, c->t->in, name);

	for (void *first; (first = json_object_iter(all.members));) {
		const char *column = pool_printf(c->t->pool, "%s", json_object_iter_key(first));

		read(c, pop_section(c->t, all, column), column);
	}
}

static void read_out_type(struct column_overrides *c, struct section option, const char *name)
{
	static const struct {
		const char *read_as, *stored_as;
		bool is_local; /* a local time, without a zone */
	} types[] = {
		{"bool", "BOOL", false},
		{"int64", "INT64", false},
		{"float64", "FLOAT64", false},
		{NULL, "STRING", false},
		{"timestamp", "TIMESTAMP", false},
		{NULL, "DATETIME", true},
		{NULL, "DATE", true},
		{"time", "TIME", true},
		{NULL, "JSON", false},
		{NULL, "NUMERIC", false},
	};
	struct translation *t = c->t;
	int index = pop_choice(
		t, option, "type",
		"BOOLEAN INTEGER FLOAT STRING TIMESTAMP DATETIME DATE TIME JSON NUMERIC");
	const char *zone = pop_text(t, option, "timezone");
	const char *format = pop_text(t, option, "timestamp_format");
	bool was_formatted = json_object_get(c->stored_as, name) != NULL;

	if (index < 0)
		return;
	const char *stored_as = types[index].stored_as, *read_as = types[index].read_as;
	if (strcmp(stored_as, "STRING") == 0 && !json_object_get(c->read_as, name) &&
	    (format || zone || c->out_format)) {
		require_zone(c, option, zone, c->out_zone);
		format = format ? format : c->out_format;
		read_as = format ? require_format_type(c, option, format) : "datetime";
	} else if (was_formatted && strcmp(stored_as, "TIMESTAMP") == 0) {
		/* Without a format the text went to BigQuery as it was, which read it as UTC. */
		require_zone(c, option, format ? zone : NULL, format ? c->out_zone : NULL);
	} else if (types[index].is_local && !was_formatted) {
		require_zone(c, option, zone, c->out_zone);
	}
	/* BigQuery casts these from a time or a number, but not from text. */
	if (!read_as && strcmp(stored_as, "STRING") != 0 && strcmp(stored_as, "JSON") != 0 &&
	    find_word_index("string", json_string_value(json_object_get(c->read_as, name))) == 0)
		json_object_del(c->read_as, name);
	set_type(c->read_as, name, read_as);
	set_type(c->stored_as, name, stored_as);
}

static void read_out_column(struct column_overrides *c, json_t *item, size_t index)
{
	struct translation *t = c->t;
	struct section option =
		make_section(t, item, pool_printf(t->pool, "out.column_options.%zu", index + 1));
	const char *name = pop_text(t, option, "name");

	if (!name) {
		add_error(t, option, "name", "the option is missing");
		return;
	}
	if (!deferred_has_placeholder(name) && !strpbrk(name, "\n\r"))
		option.path = pool_printf(t->pool, "out.column_options.%s", name);
	read_out_type(c, option, name);
	if (pop_choice(t, option, "mode", "NULLABLE REQUIRED") == 1)
		add_comment(t, option, "mode",
			    "an existing table keeps it; a new one's columns take NULL");
	check_remaining_options(t, option, field_options);
}

static void add_types(struct translation *t, struct buf *stage, json_t *types)
{
	const char *name;
	json_t *type;

	json_object_foreach(types, name, type)
		add_option(t, stage, "type",
			   pool_printf(t->pool, "%s=%s", name, json_string_value(type)));
	json_decref(types);
}

void translate_columns(struct translation *t)
{
	struct column_overrides c = {.t = t, .read_as = json_object(), .stored_as = json_object()};
	json_t *items = pop_list(t, t->out, "column_options"), *item;
	size_t i;

	c.in_zone = pop_text(t, t->in, "default_timezone");
	c.out_zone = pop_text(t, t->out, "default_timezone");
	c.out_format = pop_text(t, t->out, "default_timestamp_format");
	if (c.in_zone)
		add_comment(t, t->in, "default_timezone",
			    "the option applies only to times written as text");
	if (c.out_zone)
		add_comment(t, t->out, "default_timezone",
			    "the option applies only to out.column_options");
	if (c.out_format)
		add_comment(t, t->out, "default_timestamp_format",
			    "the option applies only to out.column_options");
	read_column_options(&c, "column_options", read_in_column);
	read_column_options(&c, "default_column_options", read_in_default);
	json_array_foreach(items, i, item)
		read_out_column(&c, item, i);
	add_types(t, &t->extract, c.read_as);
	add_types(t, &t->load, c.stored_as);
}
