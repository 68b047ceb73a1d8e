/* The decisions of a lake commit that need no store, and the table metadata. */
#include "base/memory.h"
#include "lake/commit.h"
#include "unit.h"

#define COMMIT_ID "ds-00000007-0000000000000064-00000001-0000000000000000"

static struct table_metadata parse_metadata(const char *text)
{
	json_t *object = json_loads(text, 0, NULL);
	struct table_metadata metadata = table_metadata_from_json(object);

	assert_non_null(object);
	json_decref(object);
	return metadata;
}

TEST(each_range_has_an_append_action)
{
	/* Both syncs have appended from a to b, then from b to c. Only "cursor" has a start. */
	struct table_metadata metadata = parse_metadata(
		"{\"syncs\": {"
		"\"cursor\": {\"from\": \"b\", \"to\": \"c\", \"passed\": [\"a\"], \"digest\": \"d1\","
		"\"start\": {\"value\": \"2\"}},"
		"\"files\": {\"from\": \"b\", \"to\": \"c\", \"passed\": [\"a\"]}}}");
	static const struct {
		const char *sync_key;
		struct append_range range;
		enum append_action expected;
	} cases[] = {
		{"unknown", {"x", "y", "", false}, APPEND_NEW},
		{"cursor", {"c", "d", "", false}, APPEND_NEW},
		{"cursor", {"c", "d", "", true}, APPEND_NEW},
		{"cursor", {"b", "d", "d2 d1", false}, APPEND_SUPERSEDES},
		{"cursor", {"b", "c", "d1", false}, APPEND_ALREADY_COMMITTED},
		{"cursor", {"b", "d", "d2 d3", false}, APPEND_ALREADY_COMMITTED},
		{"files", {"b", "d", "d2 d1", false}, APPEND_ALREADY_COMMITTED},
		{"cursor", {"b", "c", "d1", true}, APPEND_SUPERSEDES},
		{"files", {"b", "d", "", true}, APPEND_SUPERSEDES},
		{"cursor", {"a", "d", "d2 d1", false}, APPEND_ALREADY_COMMITTED},
		{"cursor", {"a", "d", "", true}, APPEND_REWINDS},
		{"files", {"a", "d", "", true}, APPEND_ALREADY_COMMITTED},
		{"cursor", {"x", "d", "d1", false}, APPEND_REJECTED},
		{"cursor", {"x", "d", "", true}, APPEND_REJECTED},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		enum append_action action = append_classify_range(
			table_metadata_find_sync(&metadata, cases[i].sync_key), &cases[i].range);

		if (action != cases[i].expected)
			fail_msg("case %zu: action %d, expected %d", i, action, cases[i].expected);
	}
	table_metadata_release(&metadata);
}

TEST(a_removed_table_a_cancellation_or_a_later_replace_stops_a_commit)
{
	static const struct {
		const char *metadata;
		enum lake_mode mode;
		bool dry_run;
		int expected;
	} cases[] = {
		{"{\"id\": 7}", LAKE_REPLACE, false, 0},
		{"{\"id\": 8}", LAKE_APPEND, false, -1},
		{"{}", LAKE_APPEND, false, -1},
		{"{}", LAKE_APPEND, true, 0},
		{"{\"id\": 7, \"cancelled\": [\"other\"]}", LAKE_APPEND, false, 0},
		{"{\"id\": 7, \"cancelled\": [\"" COMMIT_ID "\"]}", LAKE_APPEND, false, -1},
		{"{\"id\": 7, \"replaced\": 100}", LAKE_REPLACE, false, 0},
		{"{\"id\": 7, \"replaced\": 101}", LAKE_REPLACE, false, -1},
		{"{\"id\": 7, \"replaced\": 101}", LAKE_REPLACE_PARTITIONS, false, -1},
		{"{\"id\": 7, \"replaced\": 101}", LAKE_APPEND, false, 0},
	};
	const struct header header = {.snapshot = 100};
	struct commit_id commit_id;

	assert_true(commit_id_parse(&commit_id, COMMIT_ID));
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		const struct lake_request request = {
			.mode = cases[i].mode, .header = &header, .dry_run = cases[i].dry_run};
		struct table_metadata metadata = parse_metadata(cases[i].metadata);
		struct error err = {0};
		int rc = lake_commit_check_not_cancelled(&metadata, &request, &commit_id, &err);

		if (rc != cases[i].expected)
			fail_msg("case %zu: result %d, expected %d", i, rc, cases[i].expected);
		if (rc < 0)
			assert_int_equal(err.kind, ERR_CONFLICT);
		table_metadata_release(&metadata);
	}
}

TEST(job_hashes_keep_their_released_values)
{
	const struct header header = {.source = (char *)"public.t"};

	assert_int_equal(lake_compute_job_hash(&header, LAKE_REPLACE, "v=a/"), 0xc66f9e7a);
	assert_int_equal(lake_compute_job_hash(&header, LAKE_REPLACE_PARTITIONS, "v=a/"),
			 0x543cd062);
	assert_int_equal(lake_compute_job_hash(&header, LAKE_APPEND, "v=a/"), 0x9d8cb233);
}

TEST(metadata_keeps_unknown_members_at_each_level)
{
	const char *text =
		"{\"$diffsync\": \"ledger\", \"version\": 1, \"created\": \"now\", \"id\": 0, \"x\": [1],"
		"\"replaced\": 0, \"partitions\": {\"v=a/\": -2}, \"changes\": 2,"
		"\"layout\": {\"files\": \"*.parquet\", \"columns\": {\"id\": \"int64\"}, \"y\": 2},"
		"\"syncs\": {\"k\": {\"from\": \"a\", \"snapshot\": 5, \"abandoned\": true, \"z\": null}}}";
	struct table_metadata metadata = parse_metadata(text);
	json_t *expected = json_loads(text, 0, NULL), *written = table_metadata_to_json(&metadata);

	assert_true(json_equal(written, expected));
	json_decref(written);
	json_decref(expected);
	table_metadata_release(&metadata);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_range_has_an_append_action),
		cmocka_unit_test(a_removed_table_a_cancellation_or_a_later_replace_stops_a_commit),
		cmocka_unit_test(job_hashes_keep_their_released_values),
		cmocka_unit_test(metadata_keeps_unknown_members_at_each_level),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
