#include "base/calendar.h"

#include "base/compiler.h"
#include "base/number.h"
#include "base/text.h"

#include <time.h>

/* The arithmetic counts from 0000-03-01, so that a leap day is the last of its year. */
#define DAYS_BEFORE_1970 719468
#define DAYS_IN_400_YEARS 146097
#define DAYS_IN_4_YEARS 1461

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

int64_t time_get_now(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t time_get_monotonic(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64_t time_get_coarse(void)
{
	return read_clock(CLOCK_MONOTONIC_COARSE);
}

bool date_is_valid(int year, int month, int day)
{
	static const uint8_t lengths[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};

	if (year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 ||
	    day > lengths[month - 1])
		return false;
	return month != 2 || day < 29 || (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

int64_t time_from_date(int year, int month, int day)
{
	int years = year - (month < 3), months = month < 3 ? month + 9 : month - 3;
	int days = years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5;

	return (days + day - 1 - DAYS_BEFORE_1970) * DAY;
}

char *put_date(char *to, int64_t time)
{
	uint32_t days = (uint32_t)((uint64_t)(time + DAYS_BEFORE_1970 * DAY) / DAY);
	uint32_t century = (4 * days + 3) / DAYS_IN_400_YEARS;
	uint32_t in_century = (4 * days + 3) % DAYS_IN_400_YEARS | 3;
	uint32_t in_year = in_century % DAYS_IN_4_YEARS / 4;
	uint32_t months = (5 * in_year + 2) / 153;
	uint32_t next_year = months >= 10;

	put_4_digits(to, 100 * century + in_century / DAYS_IN_4_YEARS + next_year);
	to[4] = to[7] = '-';
	put_2_digits(to + 5, months + 3 - 12 * next_year);
	return put_2_digits(to + 8, in_year - (153 * months + 2) / 5 + 1);
}

char *put_time_of_day(char *to, int64_t since_midnight)
{
	uint32_t seconds = (uint32_t)((uint64_t)since_midnight / SECOND);
	uint32_t fraction = (uint32_t)((uint64_t)since_midnight % SECOND);

	put_2_digits(to, seconds / 3600);
	put_2_digits(to + 3, seconds / 60 % 60);
	put_2_digits(to + 6, seconds % 60);
	to[2] = to[5] = ':';
	if (!fraction)
		return to + 8;
	to[8] = '.';
	return put_4_digits(put_2_digits(to + 9, fraction / 10000), fraction % 10000);
}

char *put_datetime(char *to, int64_t time)
{
	to = put_date(to, time);
	*to++ = ' ';
	return put_time_of_day(to, (int64_t)((uint64_t)(time - EARLIEST_TIME) % DAY));
}

char *put_timestamp(char *to, int64_t time)
{
	char *end = put_datetime(to, time);

	to[10] = 'T';
	*end = 'Z';
	return end + 1;
}

char *format_timestamp(char text[TIME_BUFFER_SIZE], int64_t time)
{
	*put_timestamp(text, time) = '\0';
	return text;
}

struct time_scanner {
	const char *at, *end;
};

static bool skip_char(struct time_scanner *s, char c)
{
	if (s->at == s->end || *s->at != c)
		return false;
	s->at++;
	return true;
}

static bool is_at_digit(const struct time_scanner *s)
{
	return s->at < s->end && *s->at >= '0' && *s->at <= '9';
}

static bool read_digits(struct time_scanner *s, int count, int max, int *value)
{
	for (*value = 0; count > 0; count--) {
		if (!is_at_digit(s))
			return false;
		*value = *value * 10 + (*s->at++ - '0');
	}
	return *value <= max;
}

static bool read_time_of_day(struct time_scanner *s, int64_t *time)
{
	int hour, minute, second = 0;

	if (!read_digits(s, 2, 23, &hour) || !skip_char(s, ':') || !read_digits(s, 2, 59, &minute))
		return false;
	bool has_seconds = skip_char(s, ':');
	if (has_seconds && !read_digits(s, 2, 59, &second))
		return false;
	*time = hour * HOUR + minute * MINUTE + second * SECOND;
	if (!has_seconds || !skip_char(s, '.'))
		return true;
	if (!is_at_digit(s))
		return false;
	for (int64_t unit = SECOND / 10; is_at_digit(s); unit /= 10, s->at++) {
		if (!unit && *s->at != '0')
			return false;
		*time += (*s->at - '0') * unit;
	}
	return true;
}

bool parse_time_of_day(const char *text, size_t length, int64_t *since_midnight)
{
	struct time_scanner s = {text, text + length};

	return read_time_of_day(&s, since_midnight) && s.at == s.end;
}

bool parse_utc_offset(const char *text, size_t length, int64_t *offset)
{
	struct time_scanner s = {text, text + length};
	int hours, minutes = 0;

	*offset = 0;
	if ((length == 1 && *text == 'Z') || (length == 3 && memcmp(text, "UTC", 3) == 0))
		return true;
	if (!(skip_char(&s, '+') || skip_char(&s, '-')) || !read_digits(&s, 2, 15, &hours))
		return false;
	if ((skip_char(&s, ':') || is_at_digit(&s)) && !read_digits(&s, 2, 59, &minutes))
		return false;
	*offset = (hours * HOUR + minutes * MINUTE) * (*text == '-' ? -1 : 1);
	return s.at == s.end;
}

bool parse_time(const char *text, size_t length, int64_t *time, bool *has_zone)
{
	struct time_scanner s = {text, text + length};
	int64_t since_midnight = 0, offset = 0;
	int year, month, day;

	if (!read_digits(&s, 4, 9999, &year) || !skip_char(&s, '-') ||
	    !read_digits(&s, 2, 12, &month) || !skip_char(&s, '-') ||
	    !read_digits(&s, 2, 31, &day) || !date_is_valid(year, month, day))
		return false;
	if (s.at < s.end &&
	    !((skip_char(&s, ' ') || skip_char(&s, 'T')) && read_time_of_day(&s, &since_midnight)))
		return false;
	*has_zone = s.at < s.end;
	skip_char(&s, ' ');
	if (*has_zone && !parse_utc_offset(s.at, (size_t)(s.end - s.at), &offset))
		return false;
	*time = time_from_date(year, month, day) + since_midnight - offset;
	return *time >= EARLIEST_TIME && *time <= LATEST_TIME;
}

bool parse_duration(const char *text, int64_t *duration)
{
	static const struct {
		const char *name;
		int64_t length;
	} units[] = {{"ms", MILLISECOND}, {"s", SECOND}, {"m", MINUTE},
		     {"h", HOUR},	  {"d", DAY},	 {"w", 7 * DAY}};

	*duration = 0;
	if (strcmp(text, "0") == 0)
		return true;
	do {
		size_t digits = strspn(text, "0123456789"), i = 0;
		int64_t count;

		if (!parse_int64(text, digits, &count))
			return false;
		text += digits;
		while (!text_starts_with(text, units[i].name))
			if (++i == ARRAY_LENGTH(units))
				return false;
		if (count > (-EARLIEST_TIME - *duration) / units[i].length)
			return false;
		*duration += count * units[i].length;
		text += strlen(units[i].name);
	} while (*text);
	return true;
}

bool parse_instant(const char *text, int64_t *time)
{
	bool has_zone;

	return text && parse_time(text, strlen(text), time, &has_zone);
}
