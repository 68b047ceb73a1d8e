/* Whether a projection, ours or another's, covers a partition. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/number.h"
#include "projection.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

/* The settings of one partition key. */
struct projection_rule {
	const json_t *settings;
	const char *key;
	struct list range;
};

static const char *get_property(const struct projection_rule *rule, const char *name)
{
	char *path = xasprintf("projection.%s.%s", rule->key, name);
	const char *value = json_string_value(json_object_get(rule->settings, path));

	free(path);
	return value ?: "";
}

static int64_t get_interval(const struct projection_rule *rule)
{
	int64_t interval = strtoll(get_property(rule, "interval"), NULL, 10);

	return interval > 0 ? interval : 1;
}

/* Appends the strftime() format for a Java date pattern. False if it has a field that we lack. */
static bool translate_pattern(struct buf *format, const char *pattern)
{
	static const char *const fields[][2] = {
		{"yyyy", "%Y"}, {"uuuu", "%Y"}, {"yy", "%y"}, {"MM", "%m"},
		{"M", "%-m"},	{"dd", "%d"},	{"d", "%-d"}, {"HH", "%H"},
		{"H", "%-H"},	{"mm", "%M"},	{"ss", "%S"},
	};

	for (bool is_quoted = false; *pattern;) {
		size_t length = strspn(pattern, (char[]){*pattern, '\0'}), i = 0;

		if (is_quoted || !isalpha((unsigned char)*pattern)) {
			is_quoted ^= *pattern == '\'';
			if (*pattern != '\'')
				buf_printf(format, *pattern == '%' ? "%%%c" : "%c", *pattern);
			pattern++;
			continue;
		}
		while (strlen(fields[i][0]) != length || *fields[i][0] != *pattern)
			if (++i == ARRAY_LENGTH(fields))
				return false;
		buf_add_text(format, fields[i][1]);
		pattern += length;
	}
	return true;
}

struct projected_time {
	int64_t time, months;
};

/* False unless the rule's format produces exactly `text`. */
static bool parse_projected_time(const struct projection_rule *rule, const char *text,
				 struct projected_time *parsed)
{
	struct tm fields = {.tm_year = 70, .tm_mday = 1};
	struct buf format = {0};
	char formatted[KIB];
	bool is_valid = translate_pattern(&format, get_property(rule, "format")) &&
			strptime(text, buf_get_text(&format), &fields);

	parsed->time = timegm(&fields) * SECOND;
	parsed->months = fields.tm_year * (int64_t)12 + fields.tm_mon;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	is_valid = is_valid &&
		   strftime(formatted, sizeof(formatted), buf_get_text(&format), &fields) &&
		   strcmp(formatted, text) == 0;
#pragma GCC diagnostic pop
	buf_release(&format);
	return is_valid;
}

static bool is_interval_aligned(const struct projection_rule *rule, struct projected_time first,
				struct projected_time value)
{
	static const struct {
		const char *name;
		int64_t time, months;
	} units[] = {{"YEARS", 0, 12},	    {"MONTHS", 0, 1},	{"WEEKS", 7 * DAY, 0},
		     {"DAYS", DAY, 0},	    {"HOURS", HOUR, 0}, {"MINUTES", MINUTE, 0},
		     {"SECONDS", SECOND, 0}};
	const char *unit = get_property(rule, "interval.unit");

	if (!*unit)
		unit = strchr(get_property(rule, "format"), 'd') ? "DAYS" : "MONTHS";
	for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
		int64_t distance =
			units[i].time ? value.time - first.time : value.months - first.months;
		int64_t size = units[i].time ?: units[i].months;

		if (strcasecmp(unit, units[i].name) == 0)
			return distance % size == 0 && distance / size % get_interval(rule) == 0;
	}
	return false;
}

static bool covers_date(const struct projection_rule *rule, const char *text)
{
	const char *min = rule->range.items[0], *max = rule->range.items[1];
	struct projected_time value, first, last = {.time = time_get_now() + DAY};

	if (!parse_projected_time(rule, text, &value) ||
	    (!strcasestr(max, "NOW") && !parse_projected_time(rule, max, &last)) ||
	    value.time > last.time)
		return false;
	/* A start that slides leaves old data out by design. */
	return strcasestr(min, "NOW") ||
	       (parse_projected_time(rule, min, &first) && value.time >= first.time &&
		is_interval_aligned(rule, first, value));
}

static bool covers_integer(const struct projection_rule *rule, const char *value)
{
	int64_t min = strtoll(rule->range.items[0], NULL, 10), number;
	char formatted[NUMBER_BUFFER_SIZE];

	if (!parse_int64(value, strlen(value), &number))
		return false;
	snprintf(formatted, sizeof(formatted), "%0*lld",
		 (int)strtol(get_property(rule, "digits"), NULL, 10) & 31, (long long)number);
	return strcmp(formatted, value) == 0 && number >= min &&
	       number <= strtoll(rule->range.items[1], NULL, 10) &&
	       ((uint64_t)number - (uint64_t)min) % (uint64_t)get_interval(rule) == 0;
}

/* Athena is said to keep the spaces around a listed value, while Trino drops them. */
static bool covers_enum_value(const struct projection_rule *rule, const char *value)
{
	const char *at = get_property(rule, "values");
	size_t length = strlen(value);

	if (length == 0 || *value == ' ' || value[length - 1] == ' ')
		return false;
	for (const char *end;; at = end + 1) {
		end = strchrnul(at, ',');
		if ((size_t)(end - at) == length && memcmp(at, value, length) == 0)
			return true;
		if (!*end)
			return false;
	}
}

static bool covers_value(const struct projection_rule *rule, const char *value)
{
	const char *type = get_property(rule, "type");

	if (strcasecmp(type, "enum") == 0)
		return covers_enum_value(rule, value);
	if (strcasecmp(type, "injected") == 0)
		return true;
	if (rule->range.count != 2)
		return false;
	if (strcasecmp(type, "date") == 0)
		return covers_date(rule, value);
	return covers_integer(rule, value);
}

/* Where Athena looks for the partition. */
static char *build_projected_location(const json_t *settings, const struct dataset *d,
				      const json_t *partitions, size_t index)
{
	const char *at = json_string_value(json_object_get(settings, PROJECTION_TEMPLATE));
	struct buf url = {0};

	buf_add_text(&url, at ? "" : d->location);
	for (size_t i = 0; !at && i < d->keys.count; i++)
		buf_printf(&url, "%s=%s/", d->keys.items[i],
			   partition_get_value(partitions, index, i));
	while (at && *at) {
		size_t length = strncmp(at, "${", 2) ? 0 : strcspn(at + 2, "}"), key = 0;

		while (key < d->keys.count &&
		       (!length || strlen(d->keys.items[key]) != length ||
			strncasecmp(d->keys.items[key], at + 2, length) != 0))
			key++;
		if (key < d->keys.count && at[2 + length]) {
			buf_add_text(&url, partition_get_value(partitions, index, key));
			at += length + strlen("${}");
		} else {
			buf_add_char(&url, *at++);
		}
	}
	return buf_detach(&url);
}

static int check_key(const json_t *settings, const char *key, size_t level,
		     const json_t *partitions, struct error *err)
{
	struct projection_rule rule = {.settings = settings, .key = key};
	int rc = 0;

	list_append_names(&rule.range, get_property(&rule, "range"));
	for (size_t i = 0; rc == 0 && i < json_array_size(partitions); i++)
		if (!covers_value(&rule, partition_get_value(partitions, i, level)))
			rc = error_set(err, ERR_FAILED,
				       "with projection.%s, Athena would not see the value '%s'",
				       key, partition_get_value(partitions, i, level));
	list_release(&rule.range);
	return rc;
}

int projection_check(const json_t *table, const struct dataset *d, const json_t *partitions,
		     struct error *err)
{
	const json_t *settings = json_get_member(table, "Parameters");
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < d->keys.count; i++)
		rc = check_key(settings, d->keys.items[i], i, partitions, err);
	for (size_t i = 0; rc == 0 && i < json_array_size(partitions); i++) {
		const char *directory = partition_get_directory(partitions, i);
		char *url = build_projected_location(settings, d, partitions, i);

		if (!dataset_is_at(d, directory, url))
			rc = error_set(err, ERR_FAILED,
				       "with projection, Athena would look for '%s' at '%s'",
				       directory, url);
		free(url);
	}
	return rc;
}
