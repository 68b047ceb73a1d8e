/* Time as microseconds since 1970 on the Gregorian calendar, whatever TZ and the locale say. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MILLISECOND ((int64_t)1000)
#define SECOND ((int64_t)1000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* Years 0001 to 9999, which is all that the put_ functions and BigQuery accept. */
#define EARLIEST_TIME (-719162 * DAY)
#define LATEST_TIME (2932897 * DAY - 1)

/* The buffer size that any put_ here needs, with a NUL after it. */
#define TIME_BUFFER_SIZE 32

int64_t time_get_now(void);
/* For measuring: never steps, and has no fixed origin. */
int64_t time_get_monotonic(void);
/* time_get_monotonic() as of a few milliseconds ago, cheap enough to call for each row. */
int64_t time_get_coarse(void);

static inline int64_t time_floor(int64_t time, int64_t unit)
{
	return time - (time % unit + unit) % unit;
}

bool date_is_valid(int year, int month, int day);
/* Midnight at the start of that day. */
int64_t time_from_date(int year, int month, int day);

/* Each returns the end of what it wrote. A fraction has six digits, or is left out if zero. */
char *put_date(char *to, int64_t time);			 /* 2024-01-31 */
char *put_time_of_day(char *to, int64_t since_midnight); /* 12:00:00.123456 */
char *put_datetime(char *to, int64_t time);		 /* 2024-01-31 12:00:00.123456 */
char *put_timestamp(char *to, int64_t time);		 /* 2024-01-31T12:00:00.123456Z */
/* put_timestamp() as a C string in `text`, which it returns. */
char *format_timestamp(char text[TIME_BUFFER_SIZE], int64_t time);

/* Reads a date with an optional time (after a space or T) and an optional zone (Z, UTC, +09,
 * +0900, +09:00). With a zone the result is in UTC. Rejects digits finer than a microsecond. */
bool parse_time(const char *text, size_t length, int64_t *time, bool *has_zone);
/* The same for a C string, which may be NULL. A time without a zone is read as UTC. */
bool parse_instant(const char *text, int64_t *time);
/* Reads HH:MM[:SS[.FFFFFF]], below 24:00. */
bool parse_time_of_day(const char *text, size_t length, int64_t *since_midnight);
/* Reads Z, UTC, +09, +0900 or +09:00. */
bool parse_utc_offset(const char *text, size_t length, int64_t *offset);
/* Reads "0", or numbers with units (ms, s, m, h, d, w) such as "90s" and "1h30m". */
bool parse_duration(const char *text, int64_t *duration);
