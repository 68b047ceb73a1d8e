#include "bigquery/cast.h"
#include "bigquery/commit_log.h"
#include "bigquery/quota.h"
#include "bigquery/sql.h"
#include "unit.h"

TEST(each_spelling_of_a_table_gives_one_name)
{
	static const char *const cases[][3] = {
		{"p-1.d.t", "p-1.d.t", ""},
		{"p-1:d.t", "p-1.d.t", ""},
		{"d.t$20240131", "d.t", "20240131"},
		{"example.com:p:d.顧客 1", "example.com:p.d.顧客 1", ""},
	};
	static const char *const wrong[] = {"t",     ".t",   "d.",    ".d.t",
					    "d-1.t", "d.t$", "d.a/b", "d.\xff"};
	struct error err = {0};
	struct bq_table_name name;

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_int_equal(bq_name_parse(&name, cases[i][0], &err), 0);
		assert_string_equal(name.text, cases[i][1]);
		assert_string_equal(name.partition, cases[i][2]);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++) {
		assert_int_equal(bq_name_parse(&name, wrong[i], &err), -1);
		assert_int_equal(err.kind, ERR_USAGE);
	}
}

TEST(a_long_name_is_cut_between_characters_to_fit_its_suffix)
{
	struct bq_table_name name, sibling;
	struct error err = {0};
	struct buf text = {0};

	buf_add_text(&text, "p.d.");
	for (int i = 0; i < 341; i++)
		buf_add_text(&text, "あ");
	assert_int_equal(bq_name_parse(&name, buf_get_text(&text), &err), 0);
	bq_name_make_sibling(&sibling, &name, "_x");
	assert_int_equal(strlen(sibling.table), 340 * 3 + 2);
	assert_int_equal(bq_name_parse(&name, sibling.text, &err), 0);
	buf_release(&text);
}

TEST(text_stays_text_in_sql)
{
	struct buf sql = {0};

	sql_add(&sql, "%N = %L %s", "a`\\%N", "it's\n\\", "OR x");
	assert_string_equal(buf_get_text(&sql), "`a\\`\\\\%N` = 'it\\'s\\x0a\\\\' OR x");
	buf_release(&sql);
}

TEST(numbers_widen_only_where_no_digit_is_lost)
{
	static const struct {
		const char *from, *to, *wider;
		unsigned needs;
	} cases[] = {
		{"NUMERIC(18,0)", "INT64", "", CAST_EXACT},
		{"NUMERIC(19,0)", "INT64", "NUMERIC", CAST_EXACT},
		{"NUMERIC(5,3)", "NUMERIC(5,2)", "NUMERIC", CAST_LOSSY},
		{"NUMERIC", "BIGNUMERIC(20,2)", "BIGNUMERIC", CAST_LOSSY},
		{"BIGNUMERIC", "NUMERIC", "BIGNUMERIC", CAST_LOSSY},
		{"INT64", "NUMERIC", "", CAST_EXACT},
		{"INT64", "FLOAT64", "", CAST_LOSSY},
		{"FLOAT64", "INT64", "", CAST_LOSSY},
		{"STRING", "INT64", "", CAST_IMPOSSIBLE},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		json_t *from = bq_field_parse("c", cases[i].from),
		       *to = bq_field_parse("c", cases[i].to);
		const char *wider = bq_cast_get_widened_type(from, to);

		assert_string_equal(wider ? wider : "", cases[i].wider);
		assert_int_equal(bq_cast_get_requirements(from, to), cases[i].needs);
		json_decref(from);
		json_decref(to);
	}
}

static bool replace_partition(struct bq_commit_log *commit_log, int partition, int64_t snapshot)
{
	struct error err = {0};
	char name[16];

	snprintf(name, sizeof(name), "%d", partition);
	json_t *entries =
		bq_commit_log_plan_commit(commit_log, COMMIT_REPLACE, name, "batch",
					  (struct snapshot_conflict){.snapshot = snapshot}, &err);
	bq_commit_log_advance(commit_log,
			      &(struct bq_job){.state = BQ_JOB_SUCCEEDED, .labels = entries});
	json_decref(entries);
	return err.kind != ERR_CONFLICT;
}

TEST(a_partition_that_the_commit_log_has_no_capacity_for_is_still_protected)
{
	struct bq_commit_log commit_log =
		bq_commit_log_parse(bq_commit_log_new(&(struct bq){.project = "p"}, true));

	for (int i = 0; i < 100; i++)
		assert_true(replace_partition(&commit_log, i, 1000 + i));
	assert_in_range(json_object_size(commit_log.labels), 1, 32);
	for (int i = 0; i < 100; i++)
		assert_false(replace_partition(&commit_log, i, 999 + i));
	assert_true(replace_partition(&commit_log, 100, 1090));
	json_decref(commit_log.labels);
}

/* Makes loads that take `pace` each, as bq-load does, and checks BigQuery's limits on each table.
 */
static void spread_loads(struct bq_quota *quota, int count, int64_t pace)
{
	static struct {
		int updates;
		int64_t recent[5];
	} seen[QUOTA_MAX_TABLES];
	int64_t now = DAY;
	struct bq_reservation reservation;

	memset(seen, 0, sizeof(seen));
	for (int i = 0; i < count; i++) {
		while (!bq_quota_acquire(quota, now, &reservation)) {
			assert_false(bq_quota_is_exhausted(quota));
			if (quota->count == QUOTA_MAX_TABLES) {
				now += SECOND;
				continue;
			}
			seen[quota->count].recent[seen[quota->count].updates++] = now;
			bq_quota_add_table(quota, now);
		}
		int64_t *fifth_last =
			&seen[reservation.table].recent[seen[reservation.table].updates++ % 5];
		assert_true(now - *fifth_last >= 10 * SECOND);
		assert_in_range(seen[reservation.table].updates, 1, 1500);
		*fifth_last = now += pace;
		bq_quota_release(quota, reservation, now);
	}
}

TEST(thousands_of_loads_stay_within_the_limits_of_each_table)
{
	struct bq_quota slow = {0}, fast = {0}, endless = {0};

	spread_loads(&slow, 4000, 3 * SECOND);
	assert_in_range(slow.count, 3, 5);
	spread_loads(&fast, 4000, MILLISECOND);
	assert_int_equal(fast.count, QUOTA_MAX_TABLES);
	spread_loads(&endless, 200000, 3 * SECOND);
	assert_true(bq_quota_is_exhausted(&endless));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_spelling_of_a_table_gives_one_name),
		cmocka_unit_test(a_long_name_is_cut_between_characters_to_fit_its_suffix),
		cmocka_unit_test(text_stays_text_in_sql),
		cmocka_unit_test(numbers_widen_only_where_no_digit_is_lost),
		cmocka_unit_test(
			a_partition_that_the_commit_log_has_no_capacity_for_is_still_protected),
		cmocka_unit_test(thousands_of_loads_stay_within_the_limits_of_each_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
