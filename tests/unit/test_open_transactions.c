/* Transactions that are hours old, which a test cannot wait for on a real server. */
#include "base/calendar.h"
#include "extract/open_transactions.h"
#include "unit.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int64_t now;
static struct db_transaction open_transaction;

static int list_open_transactions(struct db *db __attribute__((unused)),
				  struct db_activity *activity,
				  struct error *err __attribute__((unused)))
{
	activity->now = now;
	if (open_transaction.id)
		db_activity_add(activity, open_transaction.id, open_transaction.description,
				open_transaction.start, open_transaction.may_be_older);
	return 0;
}

/* One run at `time`. Replaces `*bounds`, and stores the log output in `logged`. */
static int64_t poll_at_time(int64_t time, struct transaction_bounds *bounds, char logged[256])
{
	struct db db = {.driver = &(struct db_driver){
				.activity = &(struct db_activity_ops){
					.list_open_transactions = list_open_transactions}}};
	int real_stderr = dup(STDERR_FILENO), captured = memfd_create("stderr", 0);
	struct open_transactions open = {0};
	struct error err = {0};

	now = time;
	dup2(captured, STDERR_FILENO);
	int rc = open_transactions_poll(&open, &db, bounds, UNKNOWN_TIME, &err);
	dup2(real_stderr, STDERR_FILENO);
	assert_int_equal(rc, 0);
	memset(logged, 0, 256);
	assert_true(pread(captured, logged, 255, 0) >= 0);
	close(captured);
	close(real_stderr);
	transaction_bounds_release(bounds);
	*bounds = open.bounds;
	open.bounds = (struct transaction_bounds){0};
	open_transactions_release(&open);
	return open.oldest_start;
}

TEST(a_transaction_open_for_hours_is_the_oldest_start_and_is_logged)
{
	struct transaction_bounds bounds = {0};
	char logged[256];

	open_transaction = (struct db_transaction){"7", "process 7 of user app", DAY, false};
	assert_true(poll_at_time(DAY + MINUTE, &bounds, logged) == DAY);
	assert_string_equal(logged, "");
	assert_true(poll_at_time(DAY + 3 * HOUR, &bounds, logged) == DAY);
	assert_non_null(strstr(logged, "process 7 of user app has been open for 3.0 hours"));
	transaction_bounds_release(&bounds);
}

TEST(a_transaction_without_a_start_is_bounded_by_the_previous_poll)
{
	struct transaction_bounds bounds = {0};
	char logged[256];

	open_transaction = (struct db_transaction){0};
	assert_true(poll_at_time(1 * HOUR, &bounds, logged) == 1 * HOUR);
	open_transaction =
		(struct db_transaction){"a", "prepared transaction 'a'", UNKNOWN_TIME, true};
	assert_true(poll_at_time(2 * HOUR, &bounds, logged) == 1 * HOUR);
	assert_true(poll_at_time(3 * HOUR, &bounds, logged) == 1 * HOUR);
	assert_non_null(strstr(logged, "prepared transaction 'a' is still open"));
	/* Its successor does not inherit its age. */
	open_transaction.id = "b";
	assert_true(poll_at_time(4 * HOUR, &bounds, logged) == 3 * HOUR);
	transaction_bounds_release(&bounds);
}

TEST(a_transaction_from_before_a_clock_step_makes_the_oldest_start_unknown)
{
	struct transaction_bounds bounds = {0};
	char logged[256];

	open_transaction = (struct db_transaction){"7", "process 7 of user app", DAY + HOUR, false};
	assert_true(poll_at_time(DAY, &bounds, logged) == UNKNOWN_TIME);
	transaction_bounds_release(&bounds);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_transaction_open_for_hours_is_the_oldest_start_and_is_logged),
		cmocka_unit_test(a_transaction_without_a_start_is_bounded_by_the_previous_poll),
		cmocka_unit_test(
			a_transaction_from_before_a_clock_step_makes_the_oldest_start_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
