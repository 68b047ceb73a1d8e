/* Apart from store.c, so that a program which needs one kind of store links only that one. */
#include "base/text.h"
#include "store/files.h"
#include "store/s3.h"

#define SCHEME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+"

static struct store *open_gcs_by_default(const char *url, struct error *err)
{
	return store_open_gcs(url, NULL, err);
}

/* Every kind of bucket. Anything without a scheme is a path. */
static const struct {
	const char *scheme;
	struct store *(*open)(const char *url, struct error *err);
} buckets[] = {
	{"s3://", store_open_s3},
	{"gs://", open_gcs_by_default},
};

static void add_schemes_hint(struct error *err)
{
	struct buf kinds = {0};

	for (size_t i = 0; i < ARRAY_LENGTH(buckets); i++)
		buf_printf(&kinds, "%s%sBUCKET/KEY", i + 1 < ARRAY_LENGTH(buckets) ? ", " : " or ",
			   buckets[i].scheme);
	error_add_hint(err, "give a path%s", buf_get_text(&kinds));
	buf_release(&kinds);
}

struct store *store_open(const char *url, struct error *err)
{
	int scheme = (int)strspn(url, SCHEME_LETTERS);

	for (size_t i = 0; i < ARRAY_LENGTH(buckets); i++)
		if (text_starts_with(url, buckets[i].scheme))
			return buckets[i].open(url, err);
	/* Only the scheme is shown: the rest may be a database's URL, with its password. */
	if (text_starts_with(url + scheme, "://"))
		error_set(err, ERR_USAGE, "%.*s:// is not a kind of store", scheme, url);
	else if (strcmp(url, "-") == 0)
		error_set(err, ERR_USAGE,
			  "the URL must name persistent storage, and '-' is a pipe");
	else
		return store_open_files(url);
	add_schemes_hint(err);
	return NULL;
}
