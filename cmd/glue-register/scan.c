#include "scan.h"

#include "base/memory.h"
#include "cli/log.h"
#include "columns.h"
#include "partition_path.h"

#include <strings.h>

static const char *const firehose_keys[] = {"year", "month", "day", "hour"};

struct directory_scan {
	struct dataset *d;
	struct location_reader *bucket;
	const char *since;
	bool saw_time;
	size_t skipped;
	char *first_skipped;
};

/* The key of "key=value/", to free, or NULL for a bare level. */
static char *parse_level_key(const char *level)
{
	const char *equals = strchr(level, '=');

	if (!equals || equals == level)
		return NULL;
	char *given = xstrndup(level, (size_t)(equals - level)), *key = sanitize_name(given);
	free(given);
	return key;
}

static bool is_firehose_level(const char *level, size_t depth)
{
	size_t width = depth ? 2 : 4;

	return depth < ARRAY_LENGTH(firehose_keys) && strspn(level, "0123456789") == width &&
	       level[width] == '/';
}

/* The hour of arrival is not a record's own "hour", which must remain visible. */
static char *build_firehose_key(const struct dataset *d, size_t depth)
{
	for (size_t i = 0; i < d->schema.count; i++)
		if (strcasecmp(d->schema.columns[i].name, firehose_keys[depth]) == 0)
			return xasprintf("arrival_%s", firehose_keys[depth]);
	return xstrdup(firehose_keys[depth]);
}

/* Adds the key of the level inside `*directory`, and moves into it. Returns 0 if there is none. */
static int descend_level(struct dataset *d, struct location_reader *bucket, char **directory,
			 size_t *bare, struct error *err)
{
	struct directory_page page = {.directory = *directory};
	int rc = bucket_list_directories(bucket, &page, err);

	for (size_t i = 0; rc == 0 && i < page.directories.count; i++) {
		const char *level = directory_get_last_level(page.directories.items[i]);
		char *key = parse_level_key(level);

		if (!key && is_firehose_level(level, *bare))
			key = build_firehose_key(d, (*bare)++);
		if (key && list_has(&d->keys, key)) {
			rc = error_set(err, ERR_FAILED, "'%s%s' has the key '%s' twice",
				       d->location, page.directories.items[i], key);
		} else if (key) {
			list_append(&d->keys, key);
			free(*directory);
			*directory = xstrdup(page.directories.items[i]);
			rc = 1;
		}
		free(key);
	}
	directory_page_release(&page);
	return rc;
}

int scan_keys(struct dataset *d, struct location_reader *bucket, struct error *err)
{
	char *directory = xstrdup("");
	size_t bare = 0;
	int rc;

	while ((rc = descend_level(d, bucket, &directory, &bare, err)) > 0)
		continue;
	free(directory);
	return rc;
}

static void record_skipped_path(struct directory_scan *w, const char *path)
{
	if (w->skipped++ == 0)
		w->first_skipped = xstrdup(path);
}

/* A bare level must look like a time, since Firehose keeps its failures beside the years. */
static bool is_level_of(const char *level, const char *requested)
{
	char *key = parse_level_key(level), *sanitized = sanitize_name(requested);
	json_t *values = directory_parse_values(level);
	bool is_valid = values &&
			(key ? strcmp(key, sanitized) == 0 : !level[strspn(level, "0123456789-/")]);

	json_decref(values);
	free(sanitized);
	free(key);
	return is_valid;
}

static bool is_too_early(struct directory_scan *w, const char *directory)
{
	char digits[TIME_DIGITS + 1];
	size_t count = w->since ? directory_parse_time(directory, digits) : 0;

	w->saw_time |= count > 0;
	return count && strncmp(digits, w->since, count) < 0;
}

/* Where a whole page is too early, and of one width, the listing can seek to the time. */
static void seek_to_since(struct directory_scan *w, struct directory_page *page)
{
	const struct list *directories = &page->directories;

	if (!page->listing.token || page->after || directories->count == 0)
		return;
	const char *last = directories->items[directories->count - 1];
	for (size_t i = 0; i < directories->count; i++)
		if (strlen(directories->items[i]) != strlen(last) ||
		    !is_too_early(w, directories->items[i]))
			return;
	if ((page->after = directory_replace_time(last, w->since)))
		s3_listing_release(&page->listing);
}

/* Lists the directories inside `directory` that are levels of `key`, and late enough. */
static int list_level(struct directory_scan *w, const char *directory, const char *key,
		      struct list *into, struct error *err)
{
	struct directory_page page = {.directory = directory};
	bool has_more = true;
	int rc = 0;

	while (has_more && (rc = bucket_list_directories(w->bucket, &page, err)) == 0) {
		for (size_t i = 0; i < page.directories.count; i++) {
			const char *inner = page.directories.items[i];

			if (!is_level_of(directory_get_last_level(inner), key))
				record_skipped_path(w, inner);
			else if (!is_too_early(w, inner))
				list_append(into, inner);
		}
		if (page.unpartitioned_file)
			record_skipped_path(w, page.unpartitioned_file);
		has_more = page.listing.token != NULL;
		seek_to_since(w, &page);
	}
	directory_page_release(&page);
	return rc;
}

/* One key over Firehose's directories stands for all their levels. */
static size_t get_partition_depth(const struct dataset *d, const struct list *first_level)
{
	bool is_firehose = d->keys.count == 1 && first_level->count &&
			   is_firehose_level(first_level->items[0], 0) &&
			   !strcasestr(d->keys.items[0], "year") &&
			   strcmp(d->keys.items[0], "partition_0") != 0;

	if (!is_firehose)
		return d->keys.count;
	return ARRAY_LENGTH(firehose_keys) - !strcasestr(d->keys.items[0], "hour");
}

static int scan_levels(struct directory_scan *w, struct list *directories, struct error *err)
{
	const struct list *keys = &w->d->keys;
	int rc = list_level(w, "", keys->items[0], directories, err);
	size_t depth = get_partition_depth(w->d, directories);

	for (size_t level = 1; rc == 0 && level < depth; level++) {
		const char *key = keys->items[level < keys->count ? level : 0];
		struct list inner = {0};

		for (size_t i = 0; rc == 0 && i < directories->count; i++)
			rc = list_level(w, directories->items[i], key, &inner, err);
		list_release(directories);
		*directories = inner;
	}
	return rc;
}

static int check_scan_result(const struct directory_scan *w, size_t found, struct error *err)
{
	const char *location = w->d->location;

	if (w->since && found && !w->saw_time) {
		error_set(err, ERR_USAGE,
			  "--since: the names of the directories do not contain a time");
		return error_add_hint(err, "omit --since");
	}
	if (w->skipped && !found && !w->saw_time) {
		error_set(err, ERR_FAILED, "nothing fits the table's partition keys, as '%s%s'",
			  location, w->first_skipped);
		return error_add_hint(
			err, "each key needs a level of directories: KEY=VALUE/, or a number");
	}
	if (w->skipped)
		log_note("queries will not see '%s%s'%s, which is in no partition", location,
			 w->first_skipped, w->skipped > 1 ? " and more" : "");
	return 0;
}

int scan_partitions(struct dataset *d, struct location_reader *bucket, const char *since,
		    struct error *err)
{
	struct directory_scan w = {.d = d, .bucket = bucket, .since = since};
	struct list directories = {0};
	int rc = d->keys.count ? scan_levels(&w, &directories, err) : 0;

	json_array_clear(d->partitions);
	for (size_t i = 0; rc == 0 && i < directories.count; i++)
		rc = dataset_add_directory(d, d->partitions, directories.items[i], err);
	if (rc == 0)
		rc = check_scan_result(&w, directories.count, err);
	list_release(&directories);
	free(w.first_skipped);
	return rc;
}
