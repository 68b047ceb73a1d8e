#include "bucket.h"

#include "base/memory.h"
#include "partition_path.h"
#include "store/store.h"

static int ensure_connected(struct location_reader *b, struct error *err)
{
	if (b->s3)
		return 0;
	struct store *valid = store_open(b->location, err);
	if (!valid)
		return -1;
	store_free(valid);
	if (!(b->aws = aws_open(err)))
		return -1;
	const char *name = b->location + strlen("s3://");
	b->name = xstrndup(name, strcspn(name, "/"));
	b->prefix = name + strlen(b->name) + 1;
	b->s3 = s3_bucket_new(b->aws, b->name);
	return 0;
}

/* Gets the next page of the directory's listing. */
static int list_next_page(struct location_reader *b, struct directory_page *page, struct error *err)
{
	if (ensure_connected(b, err) < 0)
		return -1;

	char *prefix = xasprintf("%s%s", b->prefix, page->directory);
	char *after = page->after ? xasprintf("%s%s", b->prefix, page->after) : NULL;

	page->listing.prefix = prefix;
	page->listing.after = after;
	int rc = s3_list_next_page(b->s3, &page->listing, err);
	free(after);
	free(prefix);
	return rc < 0 ? error_wrap(err, "cannot list '%s%s'", b->location, page->directory) : 0;
}

/* The `name` of a listed item as a path in the location, to free. NULL if readers skip it. */
static char *get_visible_path(const struct location_reader *b, const json_t *result,
			      const json_t *item, const char *name)
{
	char *key = s3_get_listed_key(result, item, name), *path = NULL;

	if (key && strlen(key) > strlen(b->prefix) && !path_is_ignored(key + strlen(b->prefix)))
		path = xstrdup(key + strlen(b->prefix));
	free(key);
	return path;
}

/* Consoles and Hadoop mark directories with empty objects. */
static char *get_data_file_path(const struct location_reader *b, const json_t *result,
				const json_t *item)
{
	return json_get_int(item, "Size", 0) ? get_visible_path(b, result, item, "Key") : NULL;
}

int bucket_list_directories(struct location_reader *b, struct directory_page *page,
			    struct error *err)
{
	page->listing.by_directory = true;
	if (list_next_page(b, page, err) < 0)
		return -1;

	const json_t *result = page->listing.page,
		     *items = json_get_member(result, "CommonPrefixes");

	list_release(&page->directories);
	for (size_t i = 0; i < json_array_size(items); i++) {
		char *directory = get_visible_path(b, result, json_array_get(items, i), "Prefix");

		if (directory && strlen(directory) > strlen(page->directory))
			list_append(&page->directories, directory);
		free(directory);
	}
	free(page->unpartitioned_file);
	page->unpartitioned_file =
		get_data_file_path(b, result, json_get_member(result, "Contents"));
	return 0;
}

void directory_page_release(struct directory_page *page)
{
	list_release(&page->directories);
	free(page->after);
	s3_listing_release(&page->listing);
	free(page->unpartitioned_file);
}

int bucket_find_file(struct location_reader *b, const char *directory, char **path,
		     struct error *err)
{
	struct directory_page page = {.directory = directory, .listing.uses_short_pages = true};
	int rc;

	*path = NULL;
	while ((rc = list_next_page(b, &page, err)) == 0) {
		const json_t *items = json_get_member(page.listing.page, "Contents");

		for (size_t i = 0; !*path && i < json_array_size(items); i++)
			*path = get_data_file_path(b, page.listing.page, json_array_get(items, i));
		if (*path || !page.listing.token)
			break;
	}
	directory_page_release(&page);
	return rc < 0 ? -1 : *path != NULL;
}

int bucket_read_start(struct location_reader *b, const char *path, size_t size, struct buf *data,
		      struct error *err)
{
	if (ensure_connected(b, err) < 0)
		return -1;

	char *key = xasprintf("%s%s", b->prefix, path);
	struct s3_request request = {.key = key, .required_permissions = "s3:GetObject"};
	struct aws_reply reply = {0};

	http_add_header(&request.http.headers, "Range: bytes=0-%zu", size - 1);
	int rc = s3_send(b->s3, &request, &reply, err);
	if (rc == 0)
		buf_add(data, reply.http.body.data, reply.http.body.length);
	else
		error_wrap(err, "cannot read '%s%s'", b->location, path);
	aws_reply_release(&reply);
	free(key);
	return rc;
}

void bucket_release(struct location_reader *b)
{
	s3_bucket_free(b->s3);
	aws_free(b->aws);
	free(b->name);
}
