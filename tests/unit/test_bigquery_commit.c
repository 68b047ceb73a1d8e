/* The decisions of a BigQuery commit. None of these tests sends a request. */
#include "base/memory.h"
#include "bigquery/dropped_columns.h"
#include "bigquery/idempotent_append.h"
#include "bigquery/merge_key.h"
#include "unit.h"

static struct bq_commit_log create_commit_log(void)
{
	return bq_commit_log_parse(bq_commit_log_new(&(struct bq){.project = "p"}, true));
}

/* Returns false if the commit conflicts with an earlier one. */
static bool try_commit(struct bq_commit_log *commit_log, enum commit_kind kind,
		       const char *partition, int64_t snapshot)
{
	struct error err = {0};
	json_t *entries =
		bq_commit_log_plan_commit(commit_log, kind, partition, "batch",
					  (struct snapshot_conflict){.snapshot = snapshot}, &err);

	if (!entries) {
		assert_int_equal(err.kind, ERR_CONFLICT);
		return false;
	}
	bq_commit_log_advance(commit_log,
			      &(struct bq_job){.state = BQ_JOB_SUCCEEDED, .labels = entries});
	json_decref(entries);
	return true;
}

/* Each character of `names` is the name of one INT64 field. */
static json_t *create_fields(const char *names)
{
	json_t *fields = json_array();

	for (; *names; names++)
		json_array_append_new(fields, bq_field_parse((char[]){*names, '\0'}, "INT64"));
	return fields;
}

/* `columns` and `key` are as in create_fields(). */
static void open_batch(struct bq_batch *batch, const char *source, const char *columns,
		       const char *key)
{
	struct receipt *receipt = receipt_new(&(struct header){.run = "run", .snapshot = 1});
	struct bq_staging_info staging = {
		.load_id = xstrdup("load"),
		.source_id = xstrdup(source),
		.tables = json_array(),
		.fields = create_fields(columns),
		.key = json_array(),
	};
	struct error err = {0};

	for (; *key; key++)
		json_array_append_new(staging.key, json_stringn(key, 1));
	receipt->row_count = 1;
	bq_staging_info_write(&staging, receipt);
	bq_staging_info_release(&staging);
	assert_int_equal(bq_batch_open(batch, receipt, &(struct bq_settings){0}, &err), 0);
	batch->has_row_version = true;
}

TEST(an_older_snapshot_conflicts_according_to_both_commit_kinds)
{
	/* Indexed by the committed kind, then by the older one: upsert, delete, append, replace. */
	static const bool is_accepted[4][4] = {
		[COMMIT_UPSERT] = {true, true, true, false},
		[COMMIT_DELETE] = {false, false, false, false},
		[COMMIT_APPEND] = {false, false, true, false},
		[COMMIT_REPLACE] = {false, false, false, false},
	};

	for (enum commit_kind first = COMMIT_UPSERT; first <= COMMIT_REPLACE; first++) {
		for (enum commit_kind second = COMMIT_UPSERT; second <= COMMIT_REPLACE; second++) {
			struct bq_commit_log commit_log = create_commit_log();

			assert_true(try_commit(&commit_log, first, "", 200));
			assert_int_equal(try_commit(&commit_log, second, "", 199),
					 is_accepted[first][second]);
			assert_true(try_commit(&commit_log, second, "", 200));
			json_decref(commit_log.labels);
		}
	}
}

TEST(a_partition_replace_conflicts_with_its_own_partition_and_the_table)
{
	static const struct {
		const char *committed, *older;
		bool is_accepted;
	} cases[] = {{"1", "1", false},
		     {"1", "2", true},
		     {"1", "11", true},
		     {"1", "", false},
		     {"", "1", false}};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct bq_commit_log commit_log = create_commit_log();

		assert_true(try_commit(&commit_log, COMMIT_REPLACE, cases[i].committed, 200));
		assert_int_equal(try_commit(&commit_log, COMMIT_REPLACE, cases[i].older, 199),
				 cases[i].is_accepted);
		json_decref(commit_log.labels);
	}
}

static struct position *create_position(const char *value)
{
	struct position *position = position_new();

	position->value = xstrdup(value);
	return position;
}

/* Appends the cursor range (`start`, `end`]. A dry run assumes that recorded rows still exist. */
static void append_range(struct bq_commit *commit, const char *start, const char *end,
			 struct buf *filter)
{
	struct sync_state saved = {.position = create_position(start)};
	struct header header = {.source = "s", .settled_column = "a", .state = &saved};
	struct error err = {0};

	position_free(commit->batch->receipt->position);
	commit->batch->receipt->position = create_position(end);
	assert_int_equal(bq_idempotent_append_configure(&header, commit, filter, &err), 0);
	position_free(saved.position);
}

TEST(an_append_filters_the_range_that_is_committed_already)
{
	static const char filter_above_20[] =
		" AND CAST(_diffsync_new.`a` AS BIGNUMERIC) > BIGNUMERIC '20'";
	static const struct {
		const char *start, *end, *expected_filter, *expected_position;
	} cases[] = {
		{"20", "30", "", "30"},
		{"10", "30", filter_above_20, "30"},
		{"10", "15", filter_above_20, "20"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct bq bq = {.dry_run = true};
		struct bq_target target = {0};
		struct bq_batch batch;
		struct bq_commit commit = {.bq = &bq,
					   .target = &target,
					   .batch = &batch,
					   .kind = COMMIT_APPEND,
					   .commit_log = create_commit_log()};
		json_t *labels = commit.entries = commit.commit_log.labels;
		struct buf filter = {0};

		open_batch(&batch, "s", "a", "");
		target.plan.fields = batch.fields;
		append_range(&commit, "0", "20", &filter);
		append_range(&commit, cases[i].start, cases[i].end, &filter);
		assert_string_equal(buf_get_text(&filter), cases[i].expected_filter);
		assert_string_equal(json_get_text(labels, bq_commit_log_find_position(labels)),
				    cases[i].expected_position);
		buf_release(&filter);
		bq_batch_release(&batch);
		json_decref(labels);
	}
}

TEST(a_merge_needs_the_recorded_key)
{
	static const struct {
		const char *key;
		int64_t row_count;
		bool allow_key_change;
		int expected;
	} cases[] = {
		{"ab", 1, false, 0},   {"ba", 1, false, 0}, {"a", 1, false, -1},
		{"abc", 1, false, -1}, {"a", 0, false, 0},  {"a", 1, true, 0},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct bq bq = {.settings.allow_key_change = cases[i].allow_key_change};
		struct bq_target target = {.table.row_count = cases[i].row_count};
		struct bq_commit_log commit_log = create_commit_log();
		struct bq_batch first, second;
		struct error err = {0};

		open_batch(&first, "s", "abc", "ab");
		open_batch(&second, "s", "abc", cases[i].key);
		bq_merge_key_record(commit_log.labels, &commit_log, &first, "");
		assert_int_equal(bq_merge_key_check_rows(&bq, &target, &commit_log, &second, &err),
				 cases[i].expected);
		bq_batch_release(&first);
		bq_batch_release(&second);
		json_decref(commit_log.labels);
	}
}

TEST(only_a_column_that_the_same_source_once_sent_counts_as_dropped)
{
	/* The table has the columns a, b, c and u, and source "s" has sent a, b and c. */
	static const struct {
		const char *source, *columns, *expected_dropped;
	} cases[] = {{"s", "abc", ""}, {"s", "ac", "b"}, {"s", "a", "bc"}, {"other", "a", ""}};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		json_t *fields = create_fields("abcu"), *labels = json_object(), *field;
		json_t *table = json_pack("{s{so}}", "schema", "fields", fields);
		struct bq_batch first, second;
		struct buf dropped = {0};
		size_t index;

		open_batch(&first, "s", "abc", "a");
		open_batch(&second, cases[i].source, cases[i].columns, "a");
		assert_true(bq_record_source_columns(labels, NULL, table, &first));
		bq_mark_dropped_columns(fields, labels, &second);
		json_array_foreach(fields, index, field)
			if (bq_is_column_cleared(&second, field))
				buf_add_text(&dropped, bq_field_get_name(field));
		assert_string_equal(buf_get_text(&dropped), cases[i].expected_dropped);
		buf_release(&dropped);
		bq_batch_release(&first);
		bq_batch_release(&second);
		json_decref(labels);
		json_decref(table);
	}
}

TEST(a_failure_is_classified_by_reason_and_then_by_message)
{
	static const struct {
		const char *reason, *message;
		enum bq_failure expected;
	} cases[] = {
		{"jobBackendError", "", BQ_FAILURE_TRANSIENT},
		{"invalidQuery", "Could not serialize access to table t", BQ_FAILURE_TRANSIENT},
		{"invalidQuery", "job j: " STAGING_CHANGED_MESSAGE, BQ_FAILURE_STAGING_CHANGED},
		{"billingNotEnabled", "not in the free tier", BQ_FAILURE_DML_NEEDS_BILLING},
		{"invalidQuery", "Syntax error", BQ_FAILURE_OTHER},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_int_equal(bq_classify_failure(cases[i].reason, cases[i].message),
				 cases[i].expected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_older_snapshot_conflicts_according_to_both_commit_kinds),
		cmocka_unit_test(
			a_partition_replace_conflicts_with_its_own_partition_and_the_table),
		cmocka_unit_test(an_append_filters_the_range_that_is_committed_already),
		cmocka_unit_test(a_merge_needs_the_recorded_key),
		cmocka_unit_test(only_a_column_that_the_same_source_once_sent_counts_as_dropped),
		cmocka_unit_test(a_failure_is_classified_by_reason_and_then_by_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
