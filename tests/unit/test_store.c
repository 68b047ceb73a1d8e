/* What every store must do. Alone this tests a temporary directory; the pipeline tests run it on
 * buckets too, as `test_store PREFIX/ OBJECTS`. */
#include "base/calendar.h"
#include "base/memory.h"
#include "store/store.h"
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

static struct store *store;
static size_t object_count = 3;
static struct error err;

/* Valid until the next call. */
static const char *format_key(const char *name, size_t number)
{
	static char key[4096];

	snprintf(key, sizeof(key), "%s%s%04zu", store_get_path(store), name, number);
	return key;
}

static int collect_bytes(void *text, const char *data, size_t length, struct error *unused)
{
	(void)unused;
	buf_add(text, data, length);
	return 0;
}

TEST(a_range_of_a_spool_is_read_back_complete)
{
	const char *key = format_key("large", 0);
	struct buf sent = {0}, got = {0};
	struct spool spool = {0};
	struct object object = {0};

	while (sent.length < 3 * MIB)
		buf_printf(&sent, "%zu,", sent.length);
	assert_int_equal(spool_write(&spool, sent.data, sent.length, &err), 0);
	struct http_body body = {.spool = &spool, .offset = 7, .length = sent.length - 20};
	assert_int_equal(store_put(store, key, &body, &err), 0);
	assert_int_equal(store_read(store, key, collect_bytes, &got, &err), 0);
	assert_int_equal(got.length, body.length);
	assert_memory_equal(got.data, sent.data + body.offset, got.length);
	assert_int_equal(store_get(store, key, MIB, &object, &err), -1);
	assert_non_null(strstr(err.message, "longer than 1048576 bytes"));

	assert_int_equal(store_delete(store, key, &err), 0);
	assert_int_equal(store_delete(store, key, &err), 0);
	assert_int_equal(store_read(store, key, collect_bytes, &got, &err), -1);
	assert_int_equal(err.kind, ERR_NOT_FOUND);
	object_release(&object);
	spool_release(&spool);
	buf_release(&sent);
	buf_release(&got);
}

static int swap_text(const char *version, const char *text)
{
	struct buf data = {0};

	buf_add_text(&data, text);
	error_clear(&err);
	int rc = store_compare_and_swap(store, format_key("small", 0), version, &data, &err);
	buf_release(&data);
	return rc < 0 ? (int)err.kind : ERR_NONE;
}

TEST(a_swap_needs_the_present_version)
{
	struct object first = {0};

	assert_int_equal(swap_text(NULL, "one"), ERR_NONE);
	assert_int_equal(swap_text(NULL, "other"), ERR_CONFLICT);
	assert_int_equal(store_get(store, format_key("small", 0), KIB, &first, &err), 1);
	assert_int_equal(swap_text(first.version, "two"), ERR_NONE);
	assert_int_equal(swap_text(first.version, "two"), ERR_NONE);
	assert_int_equal(swap_text(first.version, "three"), ERR_CONFLICT);
	assert_int_equal(store_delete(store, format_key("small", 0), &err), 0);
	object_release(&first);
}

#define LISTED "listed <&+%41 日本>"

static int expect_next(void *seen, const struct store_entry *entry, struct error *unused)
{
	(void)unused;
	assert_string_equal(entry->key, format_key(LISTED "/", (*(size_t *)seen)++));
	assert_int_equal(entry->size, 2);
	assert_in_range(entry->modified, time_get_now() - HOUR, time_get_now() + HOUR);
	return 0;
}

TEST(a_listing_has_all_under_the_prefix_in_order)
{
	const struct http_body body = {.data = "ab", .length = 2};
	char *prefix = xasprintf("%slisted <&+", store_get_path(store));
	size_t seen = 0;

	assert_int_equal(store_put(store, format_key("listed", 0), &body, &err), 0);
	for (size_t i = object_count; i-- > 0;)
		assert_int_equal(store_put(store, format_key(LISTED "/", i), &body, &err), 0);
	assert_int_equal(store_list(store, prefix, expect_next, &seen, &err), 0);
	assert_int_equal(seen, object_count);
	free(prefix);
}

static int remove_object(void *unused, const struct store_entry *entry, struct error *failure)
{
	(void)unused;
	return store_delete(store, entry->key, failure);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_range_of_a_spool_is_read_back_complete),
		cmocka_unit_test(a_swap_needs_the_present_version),
		cmocka_unit_test(a_listing_has_all_under_the_prefix_in_order),
	};
	char directory[] = "/tmp/diffsync-store-XXXXXX";
	bool is_own = argc != 3;

	if (is_own && (!mkdtemp(directory) || chdir(directory) < 0))
		return 1;
	if (!is_own)
		object_count = strtoul(argv[2], NULL, 10);
	if (!(store = store_open(is_own ? "" : argv[1], &err)))
		return 1;
	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	if (is_own && (store_list(store, "", remove_object, NULL, &err) < 0 || rmdir(LISTED) < 0 ||
		       rmdir(directory) < 0))
		failed++;
	store_free(store);
	return failed;
}
