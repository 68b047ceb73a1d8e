#include "projection.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "columns.h"
#include "partition_path.h"

#include <ctype.h>

#define MAX_SETTING_LENGTH 512000
/* Directories may be named in a zone ahead of UTC. */
#define OPEN_END "NOW+2DAYS"
#define YEARS_AHEAD 10

static const struct date_shape {
	const char *shape, *format, *unit; /* in a shape, 0 is any digit */
} date_shapes[] = {
	{"0000-00", "yyyy-MM", NULL},
	{"0000-00-00", "yyyy-MM-dd", "DAYS"},
	{"0000/00/00", "yyyy/MM/dd", "DAYS"},
	{"00000000", "yyyyMMdd", "DAYS"},
	{"0000-00-00-00", "yyyy-MM-dd-HH", "HOURS"},
	{"0000-00-00T00", "yyyy-MM-dd'T'HH", "HOURS"},
	{"0000/00/00/00", "yyyy/MM/dd/HH", "HOURS"},
	{"0000000000", "yyyyMMddHH", "HOURS"},
};

static const struct time_part_key {
	const char *name;
	int min, max;
} time_part_keys[] = {{"month", 1, 12}, {"day", 1, 31}, {"hour", 0, 23}, {"minute", 0, 59}};

/* Takes ownership of `value`. NULL removes the setting. */
static void set_property(json_t *settings, const char *key, const char *name, json_t *value)
{
	char *path = xasprintf("projection.%s.%s", key, name);

	if (value)
		json_object_set_new(settings, path, value);
	else
		json_object_del(settings, path);
	free(path);
}

static bool has_shape(const char *value, const char *shape)
{
	for (; *value && *shape; value++, shape++)
		if (isdigit((unsigned char)*shape) ? !isdigit((unsigned char)*value)
						   : *value != *shape)
			return false;
	return !*value && !*shape;
}

/* Whether the value is later than OPEN_END is sure to be. */
static bool is_future(const char *value)
{
	char tomorrow[TIME_DIGITS + 1];
	size_t used = 0;

	format_time_digits(tomorrow, time_get_now() + DAY);
	for (; *value && used < TIME_DIGITS; value++)
		if (isdigit((unsigned char)*value) && *value != tomorrow[used++])
			return *value > tomorrow[used - 1];
	return false;
}

/* The different values of one key. */
struct key_values {
	json_t *values;
	const char *min, *max; /* as text */
	bool is_uniform;       /* all have one shape */
};

static bool is_date(const char *key, const char *value)
{
	char *level = xasprintf("%s=%s", key, value), digits[TIME_DIGITS + 1];

	for (char *at = level; (at = strchr(at, '/'));)
		*at = '-';
	size_t count = directory_parse_time(level, digits);
	free(level);
	if (count < strlen("202401"))
		return false;
	char *iso = xasprintf("%.4s-%.2s-%.2s %.2s:00", digits, digits + 4,
			      count > 6 ? digits + 6 : "01", count > 8 ? digits + 8 : "00");
	int64_t time;
	bool exists = parse_instant(iso, &time);
	free(iso);
	return exists;
}

static bool project_dates(json_t *settings, const char *key, const struct key_values *s)
{
	const struct date_shape *shape = NULL;
	const char *value;
	json_t *unused;

	for (size_t i = 0; s->is_uniform && i < ARRAY_LENGTH(date_shapes); i++)
		if (has_shape(s->min, date_shapes[i].shape))
			shape = &date_shapes[i];
	json_object_foreach(s->values, value, unused)
		if (!shape || !is_date(key, value))
			return false;
	if (!shape)
		return false;
	set_property(settings, key, "type", json_string("date"));
	set_property(settings, key, "format", json_string(shape->format));
	set_property(settings, key, "range",
		     json_sprintf("%s,%s", s->min, is_future(s->max) ? s->max : OPEN_END));
	set_property(settings, key, "interval", shape->unit ? json_string("1") : NULL);
	set_property(settings, key, "interval.unit", json_string(shape->unit));
	return true;
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static bool project_time_part(json_t *settings, const char *key, const struct key_values *s)
{
	long min = strtol(s->min, NULL, 10), max = strtol(s->max, NULL, 10);
	char now[TIME_DIGITS + 1];
	json_t *range = NULL;

	format_time_digits(now, time_get_now());
	now[4] = '\0';
	long last_year = strtol(now, NULL, 10) + YEARS_AHEAD;
	if (s->is_uniform && has_shape(s->min, "0000") && ends_with(key, "year"))
		range = json_sprintf("%ld,%ld", min, max > last_year ? max : last_year);
	for (size_t i = 0; s->is_uniform && i < ARRAY_LENGTH(time_part_keys); i++)
		if (has_shape(s->min, "00") && ends_with(key, time_part_keys[i].name) &&
		    min >= time_part_keys[i].min && max <= time_part_keys[i].max)
			range = json_sprintf("%d,%d", time_part_keys[i].min, time_part_keys[i].max);
	if (!range)
		return false;
	set_property(settings, key, "type", json_string("integer"));
	set_property(settings, key, "range", range);
	set_property(settings, key, "digits", json_sprintf("%zu", strlen(s->min)));
	return true;
}

static int project_values(json_t *settings, const char *key, const struct key_values *s,
			  struct error *err)
{
	struct buf listed = {0};
	const char *value;
	json_t *unused;

	json_object_foreach(s->values, value, unused)
		buf_printf(&listed, "%s%s", listed.length ? "," : "", value);
	set_property(settings, key, "type", json_string("enum"));
	set_property(settings, key, "values", json_string(buf_get_text(&listed)));
	bool is_valid = listed.length <= MAX_SETTING_LENGTH;
	buf_release(&listed);
	return is_valid ? 0
			: error_set(err, ERR_FAILED, "'%s' has too many values to project", key);
}

static int project_key(json_t *settings, const char *key, size_t level, const json_t *partitions,
		       struct error *err)
{
	static const char *const names[] = {"format", "range",	"interval",
					    "digits", "values", "interval.unit"};
	const char *first = partition_get_value(partitions, 0, level);
	struct key_values s = {json_object(), first, first, true};
	int rc = 0;

	for (size_t i = 0; i < json_array_size(partitions); i++) {
		const char *value = partition_get_value(partitions, i, level);

		json_object_set_new(s.values, value, json_true());
		s.is_uniform &= has_shape(value, first);
		s.min = strcmp(value, s.min) < 0 ? value : s.min;
		s.max = strcmp(value, s.max) > 0 ? value : s.max;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		set_property(settings, key, names[i], NULL);
	if (!project_dates(settings, key, &s) && !project_time_part(settings, key, &s))
		rc = project_values(settings, key, &s, err);
	json_decref(s.values);
	return rc;
}

static json_t *build_location_template(const struct dataset *d, const char *directory)
{
	struct buf text = {0};

	buf_add_text(&text, d->location);
	for (size_t i = 0; i < d->keys.count; i++) {
		size_t label = strcspn(directory, "=/");

		buf_add(&text, directory, directory[label] == '=' ? label + 1 : 0);
		buf_printf(&text, "${%s}/", d->keys.items[i]);
		directory = strchrnul(directory, '/');
		directory += *directory == '/';
	}
	json_t *template = json_string(buf_get_text(&text));
	buf_release(&text);
	return template;
}

int projection_set(json_t *table, const struct dataset *d, const json_t *partitions,
		   struct error *err)
{
	json_t *settings = get_or_add_member(table, "Parameters", json_object());
	int rc = 0;

	if (d->keys.count == 0)
		return error_set(err, ERR_USAGE, "--projection needs a partitioned table");
	json_object_set_new(settings, PROJECTION_MANAGED, json_string("true"));
	if (json_array_size(partitions) == 0)
		return 0;
	json_object_set_new(settings, PROJECTION_ENABLED, json_string("true"));
	json_object_set_new(settings, PROJECTION_TEMPLATE,
			    build_location_template(d, partition_get_directory(partitions, 0)));
	for (size_t i = 0; rc == 0 && i < d->keys.count; i++)
		rc = project_key(settings, d->keys.items[i], i, partitions, err);
	if (rc == 0 && projection_check(table, d, partitions, err) == 0)
		return 0;
	return error_add_hint(err, "do without projection: leave out --projection, and remove the "
				   "table's " PROJECTION_ENABLED " and " PROJECTION_MANAGED);
}
