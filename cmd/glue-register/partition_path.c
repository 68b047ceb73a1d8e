#include "partition_path.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "format/partition/partition.h"

#include <ctype.h>
#include <strings.h>

#define DIGITS "0123456789"

static bool is_escape(const char *at)
{
	return at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
}

/* Parses the level at `*at`. `key` is left empty if it is bare. */
static void parse_level(const char **at, struct buf *key, struct buf *value)
{
	const char *from = *at, *end = strchrnul(from, '/');
	const char *equals = memchr(from, '=', (size_t)(end - from));

	key->length = value->length = 0;
	if (equals) {
		buf_add(key, from, (size_t)(equals - from));
		from = equals + 1;
	}
	for (; from < end; from++) {
		if (!is_escape(from)) {
			buf_add_char(value, *from);
			continue;
		}
		buf_add_char(value, (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16));
		from += 2;
	}
	*at = end + (*end == '/');
}

json_t *directory_parse_values(const char *directory)
{
	struct buf key = {0}, value = {0};
	json_t *values = json_array();
	bool is_valid = true;

	while (is_valid && *directory) {
		parse_level(&directory, &key, &value);
		is_valid = value.length && strlen(buf_get_text(&value)) == value.length &&
			   json_array_append_new(values, json_string(value.data)) == 0;
	}
	buf_release(&key);
	buf_release(&value);
	if (is_valid)
		return values;
	json_decref(values);
	return NULL;
}

bool path_is_ignored(const char *path)
{
	return *path == '_' || *path == '.' || strstr(path, "/_") || strstr(path, "/.");
}

const char *directory_get_last_level(const char *directory)
{
	const char *slash = *directory ? memrchr(directory, '/', strlen(directory) - 1) : NULL;

	return slash ? slash + 1 : directory;
}

/* Whether `key` is one of the space-separated `words`, or ends in '_' and one of them. */
static bool is_named(const char *key, const char *words)
{
	const char *last = strrchr(key, '_') ? strrchr(key, '_') + 1 : key;
	char *word = xasprintf(" %s ", last);
	bool found = strcasestr(words, word) != NULL;

	free(word);
	return found;
}

/* An id may look like 2024 or 20240131, so such a value needs a key that says it is a time. */
static bool starts_time(const char *key, const char *value)
{
	size_t digit_count = strspn(value, DIGITS);

	if (digit_count < 4 || digit_count % 2 ||
	    (strncmp(value, "19", 2) != 0 && strncmp(value, "20", 2) != 0) ||
	    strcasestr(key, "week"))
		return false;
	if (digit_count == 4 && strlen(value) >= strlen("2024-01-31") && value[4] == '-' &&
	    value[7] == '-')
		return true;
	return !*key ||
	       is_named(key, " year y yr yyyy month ym yyyymm day d dt ds date ymd yyyymmdd"
			     " hour datehour time datetime ts timestamp ");
}

static bool continues_time(const char *key, size_t known)
{
	static const char *const units[] = {" month m mm mon ", " day d dd ", " hour h hh hr ",
					    " minute min mi "};

	return known < TIME_DIGITS && (!*key || is_named(key, units[known / 2 - 2]));
}

/* Appends the numbers of `value`, each of one digit as two. False if it is no part of a time. */
static bool add_digits(struct buf *digits, const char *value)
{
	while (*value) {
		size_t digit_count = strspn(value, DIGITS);

		if (digit_count == 0 || (digit_count > 1 && digit_count % 2))
			return false;
		if (digit_count == 1)
			buf_add_char(digits, '0');
		buf_add(digits, value, digit_count);
		value += digit_count;
		value += *value && strchr("-_/:. TZ", *value);
	}
	return true;
}

size_t directory_parse_time(const char *directory, char digits[TIME_DIGITS + 1])
{
	struct buf key = {0}, value = {0}, found = {0};

	while (*directory) {
		size_t known = found.length;

		parse_level(&directory, &key, &value);
		if ((known ? continues_time(buf_get_text(&key), known) && value.length <= 2
			   : starts_time(buf_get_text(&key), buf_get_text(&value))) &&
		    !add_digits(&found, buf_get_text(&value)))
			found.length = known;
	}
	size_t count = found.length < TIME_DIGITS ? found.length : TIME_DIGITS;
	memcpy(digits, buf_get_text(&found), count);
	digits[count] = '\0';
	buf_release(&key);
	buf_release(&value);
	buf_release(&found);
	return count;
}

char *directory_replace_time(const char *directory, const char *digits)
{
	char *moved = xstrdup(directory), own[TIME_DIGITS + 1];
	const char *level = directory_get_last_level(directory), *equals = strchr(level, '=');
	size_t count = directory_parse_time(level, own), used = 0;
	char *at = moved + ((equals ? equals + 1 : level) - directory);

	for (; *at && *at != '/' && used < count; at++) {
		if (is_escape(at))
			at += 2;
		else if (isdigit((unsigned char)*at))
			*at = digits[used++];
	}
	*at = '\0';
	if (count && used == count)
		return moved;
	free(moved);
	return NULL;
}

void format_time_digits(char digits[TIME_DIGITS + 1], int64_t local)
{
	struct buf text = {0};

	buf_add_partition_time(&text, "%Y%m%d%H%M", local < EARLIEST_TIME ? EARLIEST_TIME : local);
	memcpy(digits, buf_get_text(&text), TIME_DIGITS + 1);
	buf_release(&text);
}
