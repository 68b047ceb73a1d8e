#include "base/calendar.h"
#include "base/zone.h"
#include "unit.h"

#include <string.h>
#include <time.h>

static int64_t parse_valid_time(const char *text)
{
	int64_t time = 0;
	bool has_zone;

	assert_true(parse_time(text, strlen(text), &time, &has_zone));
	return time;
}

TEST(every_day_of_the_range_agrees_with_the_c_library)
{
	for (int64_t time = EARLIEST_TIME; time <= LATEST_TIME; time += DAY) {
		time_t seconds = time / SECOND;
		char ours[TIME_BUFFER_SIZE];
		struct tm day;

		gmtime_r(&seconds, &day);
		assert_true(time_from_date(day.tm_year + 1900, day.tm_mon + 1, day.tm_mday) ==
			    time);
		*put_date(ours, time) = '\0';
		assert_true(parse_valid_time(ours) == time);
	}
}

TEST(times_are_read_as_people_and_schedulers_write_them)
{
	const char *same[] = {"2027-01-02T00:00:00+09:00", "2027-01-01 15:00",
			      "2027-01-01T15:00:00Z", "2027-01-01 15:00:00.000000000 UTC",
			      "2027-01-01 09:30:00-0530"};
	char text[TIME_BUFFER_SIZE];

	for (size_t i = 0; i < ARRAY_LENGTH(same); i++)
		assert_string_equal(format_timestamp(text, parse_valid_time(same[i])),
				    "2027-01-01T15:00:00Z");
	assert_string_equal(format_timestamp(text, -1), "1969-12-31T23:59:59.999999Z");
}

TEST(a_time_that_is_ambiguous_or_would_lose_digits_is_rejected)
{
	const char *bad[] = {"01/02/2024",	     "2023-02-29",
			     "1900-02-29",	     "0000-01-01",
			     "2024-01-01 24:00",     "2024-01-01 00:00:00.0000001",
			     "2024-01-01 00:00 JST", "0001-01-01 00:00+01"};
	int64_t time;
	bool has_zone;

	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_false(parse_time(bad[i], strlen(bad[i]), &time, &has_zone));
}

TEST(a_duration_needs_its_unit)
{
	int64_t span;

	assert_true(parse_duration("1h30m", &span) && span == 90 * MINUTE);
	assert_true(parse_duration("250ms", &span) && span == 250 * MILLISECOND);
	assert_true(parse_duration("0", &span) && span == 0);
	assert_false(parse_duration("5", &span));
	assert_false(parse_duration("-1d", &span));
	assert_false(parse_duration("99999999999999w", &span));
}

TEST(the_earliest_local_time_allows_for_clocks_going_back)
{
	struct error err = {0};

	assert_int_equal(zone_select("America/New_York", &err), 0);
	assert_true(zone_get_earliest_local(parse_valid_time("2024-11-03 04:30Z")) ==
		    parse_valid_time("2024-11-03 00:30"));
	assert_true(zone_get_earliest_local(parse_valid_time("2024-11-03 05:30Z")) ==
		    parse_valid_time("2024-11-03 01:00"));
	assert_true(zone_get_earliest_local(parse_valid_time("2024-11-03 06:30Z")) ==
		    parse_valid_time("2024-11-03 01:30"));
	assert_true(zone_get_earliest_local(parse_valid_time("2024-03-10 06:30Z")) ==
		    parse_valid_time("2024-03-10 01:30"));
	assert_int_equal(zone_select("America", &err), -1);
	assert_string_equal(err.message, "unknown time zone 'America'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_day_of_the_range_agrees_with_the_c_library),
		cmocka_unit_test(times_are_read_as_people_and_schedulers_write_them),
		cmocka_unit_test(a_time_that_is_ambiguous_or_would_lose_digits_is_rejected),
		cmocka_unit_test(a_duration_needs_its_unit),
		cmocka_unit_test(the_earliest_local_time_allows_for_clocks_going_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
