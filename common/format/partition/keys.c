/* The syntax of --partition-by, and the formats of its times. */
#include "format/partition/partition.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/zone.h"
#include "protocol/column_name.h"

#include <time.h>

#define EXAMPLE "as in --partition-by 'dt=created_at:%%Y-%%m-%%d'"
#define MAX_NAME_LENGTH 127 /* Redshift cuts a longer one */

static bool partition_format_is_valid(const char *format)
{
	const char *at = strchr(format, '%');
	bool has_conversion = at != NULL;

	for (; at; at = strchr(at + 2, '%'))
		if (!at[1] || at[1] == ' ' || !strchr(PARTITION_CONVERSIONS, at[1]))
			return false;
	return has_conversion;
}

static void add_by_strftime(struct buf *out, char letter, int64_t time)
{
	time_t seconds = time_floor(time, SECOND) / SECOND;
	char *to = buf_reserve(out, TIME_BUFFER_SIZE);
	struct tm parts;

	gmtime_r(&seconds, &parts);
	if (letter == 'j')
		out->length += strftime(to, TIME_BUFFER_SIZE, "%j", &parts);
	else if (letter == 'G')
		out->length += strftime(to, TIME_BUFFER_SIZE, "%G", &parts);
	else if (letter == 'V')
		out->length += strftime(to, TIME_BUFFER_SIZE, "%V", &parts);
	else
		out->length += strftime(to, TIME_BUFFER_SIZE, "%u", &parts);
}

void buf_add_partition_time(struct buf *out, const char *format, int64_t time)
{
	/* Where each conversion stands in 2024-01-31 12:00:00. */
	static const struct {
		uint8_t start, length;
	} slices[UINT8_MAX + 1] = {
		['Y'] = {0, 4},	 ['y'] = {2, 2},  ['m'] = {5, 2},  ['d'] = {8, 2},
		['H'] = {11, 2}, ['M'] = {14, 2}, ['S'] = {17, 2}, ['F'] = {0, 10}};
	char text[TIME_BUFFER_SIZE];

	put_datetime(text, time);
	for (const char *at = format; *at; at++) {
		if (*at != '%' || *++at == '%')
			buf_add_char(out, *at);
		else if (slices[(uint8_t)*at].length)
			buf_add(out, text + slices[(uint8_t)*at].start,
				slices[(uint8_t)*at].length);
		else
			add_by_strftime(out, *at, time);
	}
}

/* A column's own name may hold '=' and ':', so an exact match takes precedence. */
static struct partition_key split_spec(const struct schema *schema, char *spec)
{
	struct partition_key key = {.name = spec, .column = spec};
	char *equals = strchr(spec, '=');

	if (!equals || schema_find(schema, spec) >= 0)
		return key;
	*equals = '\0';
	key.column = equals + 1;
	if (schema_find(schema, key.column) < 0 && (key.format = strchr(key.column, ':')))
		*key.format++ = '\0';
	return key;
}

static int check_name(const struct header *header, const char *name, struct error *err)
{
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

	if (length == 0 || length > MAX_NAME_LENGTH || name[length] || *name == '_') {
		error_set(err, ERR_USAGE, "Athena cannot query a partition key named '%s'", name);
		return error_add_hint(
			err,
			"give it a name of letters and digits with '_' between them, " EXAMPLE);
	}
	for (size_t i = 0; i < header->partition_key_count; i++)
		if (strcmp(header->partition_keys[i].name, name) == 0)
			return error_set(err, ERR_USAGE, "two partition keys are named '%s'", name);
	return 0;
}

/* A catalog shows the key instead of a column of the same name. */
static bool shadows_column(const struct column *column, const struct partition_key *key)
{
	if (!column_names_are_equal(column->name, key->name))
		return false;
	if (strcmp(column->name, key->column) != 0)
		return true;
	return key->format && !(column->type.kind == TYPE_DATE &&
				(!strcmp(key->format, "%Y-%m-%d") || !strcmp(key->format, "%F")));
}

static int check_column(const struct header *header, const struct partition_key *key,
			const char *zone, struct error *err)
{
	const struct schema *schema = &header->schema;
	int index = schema_find(schema, key->column);
	char type[TYPE_NAME_BUFFER_SIZE];

	if (index < 0) {
		error_set(err, ERR_USAGE, "the input has no column '%s'", key->column);
		return error_add_hint(err, "the begin marker lists the columns; case matters");
	}
	for (size_t i = 0; i < schema->count; i++) {
		if (shadows_column(&schema->columns[i], key)) {
			error_set(err, ERR_USAGE, "the key would hide column '%s' from queries",
				  schema->columns[i].name);
			return error_add_hint(err, "give the key another name, " EXAMPLE);
		}
	}
	enum type_kind kind = schema->columns[index].type.kind;
	if (!key->format)
		return 0;
	if (kind != TYPE_DATE && kind != TYPE_DATETIME && kind != TYPE_TIMESTAMP &&
	    kind != TYPE_STRING)
		return error_set(err, ERR_USAGE, "a format needs a date or a time, but '%s' is %s",
				 key->column, type_format_name(type, schema->columns[index].type));
	if (kind != TYPE_DATETIME || !zone || !header->timezone || !strcmp(zone, header->timezone))
		return 0;
	error_set(err, ERR_USAGE, "'%s' holds times in %s, not in %s", key->column,
		  header->timezone, zone);
	return error_add_hint(err, "convert it with 'db-extract --type %s=timestamp'", key->column);
}

static int add_key(struct header *header, const struct partition_key *key, const char *zone,
		   struct error *err)
{
	if (check_name(header, key->name, err) < 0)
		return -1;
	if (!*key->column)
		return error_set(err, ERR_USAGE, "the column name is empty");
	if (key->format && !partition_format_is_valid(key->format)) {
		error_set(err, ERR_USAGE, "the format is not made of %s", PARTITION_CONVERSIONS);
		return error_add_hint(err, "give one " EXAMPLE);
	}
	if (key->format && strchr(key->format, '/')) {
		error_set(err, ERR_USAGE, "a format cannot hold '/'");
		return error_add_hint(err, "give --partition-by once for each directory level");
	}
	/* Unmarked records have no columns to check against. */
	if (header->schema.count && !header->empty && check_column(header, key, zone, err) < 0)
		return -1;
	zone = zone ? zone : "UTC";
	header_add_partition_key(header, key->name, key->column, key->format,
				 key->format ? zone : NULL);
	return 0;
}

int partition_keys_add(struct header *header, const struct list *specs, const char *zone,
		       struct error *err)
{
	if (zone && zone_select(zone, err) < 0)
		return -1;
	for (size_t i = 0; i < specs->count; i++) {
		const char *given = specs->items[i];

		if (!text_is_utf8(given))
			return error_set(err, ERR_USAGE, "--partition-by is not UTF-8");
		char *spec = xstrdup(given);
		struct partition_key key = split_spec(&header->schema, spec);
		key.name = column_name_fold(key.name);
		int rc = add_key(header, &key, zone, err);
		free(key.name);
		free(spec);
		if (rc < 0)
			return error_wrap(err, "--partition-by '%s'", given);
	}
	return 0;
}
