#include "protocol/write_policy.h"
#include "unit.h"

/* For merge, append, replace and replace of partitions: 'y' accepted, 'n' rejected, 'f' needs
 * --allow-filtered, '1' needs that on a first run, 'd' needs a destination that deduplicates. */
static const struct {
	struct header header;
	bool has_state;
	const char *expected;
} cases[] = {
	{{.scope = SCOPE_FULL}, false, "yyyy"},
	{{.scope = SCOPE_FULL}, true, "yyyy"},
	{{.scope = SCOPE_FILTERED}, false, "yyfy"},
	{{.scope = SCOPE_FILTERED}, true, "ydfy"},
	{{.scope = SCOPE_FILTERED, .is_row_limited = true}, false, "yyff"},
	{{.scope = SCOPE_FILTERED, .is_row_limited = true}, true, "ydnn"},
	{{.scope = SCOPE_FULL, .is_row_limited = true}, true, "ydnn"},
	{{.scope = SCOPE_CHANGES, .cursor = "at"}, true, "ynnn"},
	{{.scope = SCOPE_CHANGES, .cursor = "at"}, false, "ynnn"},
	{{.scope = SCOPE_CHANGES, .cursor = "at", .settled_column = "at"}, true, "yy1n"},
	{{.scope = SCOPE_CHANGES}, true, "yd1n"},
	{{.scope = SCOPE_KEYS}, false, "nnnn"},
};

static bool is_accepted(char rule, const struct write_request *request)
{
	bool allows_filtered = request->permissions.allow_filtered;

	return rule == 'y' || (rule == 'f' && allows_filtered) ||
	       (rule == '1' && allows_filtered && request->is_first_run) ||
	       (rule == 'd' && request->deduplicates_reruns);
}

static void each_kind_of_stream_has_a_rule_for_each_mode(void **state)
{
	struct sync_state saved_state = {0};
	struct error err = {0};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct header header = cases[i].header;

		header.state = cases[i].has_state ? &saved_state : NULL;
		for (unsigned bits = 0; bits < 32; bits++) {
			struct write_request request = write_request_from_header(
				&header, (enum write_mode)(bits & 3),
				(struct write_permissions){.allow_filtered = bits & 4});

			request.is_first_run = bits & 8;
			request.deduplicates_reruns = bits & 16;
			if ((write_policy_check_stream(&request, &err) == 0) !=
			    is_accepted(cases[i].expected[request.mode], &request))
				fail_msg("case %zu with options %u", i, bits);
		}
	}
}

static void deletes_need_a_merge_and_complete_input(void **state)
{
	struct header header = {.scope = SCOPE_CHANGES};
	struct error err = {0};

	(void)state;
	schema_add(&header.schema, DELETED_COLUMN, (struct type){.kind = TYPE_BOOL});
	for (enum write_mode mode = WRITE_MERGE; mode <= WRITE_REPLACE_PARTITIONS; mode++) {
		struct write_request request =
			write_request_from_header(&header, mode, (struct write_permissions){0});

		assert_int_equal(write_policy_check_stream(&request, &err),
				 mode == WRITE_MERGE ? 0 : -1);
		request.is_unmarked = true;
		assert_int_equal(write_policy_check_stream(&request, &err), -1);
	}
	header_release(&header);
}

static void only_a_replace_is_stopped_by_history_or_by_an_empty_stream(void **state)
{
	struct error err = {0};

	(void)state;
	for (enum write_mode mode = WRITE_MERGE; mode <= WRITE_REPLACE_PARTITIONS; mode++) {
		struct write_request request = {.mode = mode, .content = CONTENT_FULL};
		int expected = mode >= WRITE_REPLACE ? -1 : 0;

		assert_int_equal(write_policy_check_history(&request, NULL, &err), 0);
		assert_int_equal(write_policy_check_history(&request, "old rows", &err), expected);
		assert_int_equal(write_policy_check_row_count(&request, 1, &err), 0);
		assert_int_equal(write_policy_check_row_count(&request, 0, &err), expected);
		request.permissions.discard_history = request.permissions.allow_empty = true;
		assert_int_equal(write_policy_check_history(&request, "old rows", &err), 0);
		assert_int_equal(write_policy_check_row_count(&request, 0, &err), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_stream_has_a_rule_for_each_mode),
		cmocka_unit_test(deletes_need_a_merge_and_complete_input),
		cmocka_unit_test(only_a_replace_is_stopped_by_history_or_by_an_empty_stream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
