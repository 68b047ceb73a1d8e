/* Listing a bucket's keys, a page at a time. */
#pragma once
#include "aws/s3.h"

/* Set the first group; the rest starts as 0. */
struct s3_listing {
	const char *prefix;
	const char *after; /* optional: skips what sorts before it */
	bool by_directory; /* makes "CommonPrefixes" the array, and keeps one of the "Contents" */
	bool uses_short_pages; /* asks for short pages */

	json_t *page; /* ListBucketResult */
	char *token;  /* NULL after the last page. A listing that is released starts again. */
};

MUST_CHECK int s3_list_next_page(struct s3_bucket *bucket, struct s3_listing *listing,
				 struct error *err);
void s3_listing_release(struct s3_listing *listing);
/* The key or prefix that `item` of `page` has as `name`, decoded, to free; or NULL. */
char *s3_get_listed_key(const json_t *page, const json_t *item, const char *name);
/* Fails unless there is a `page`, which names where to go on as `next` if it is truncated. */
MUST_CHECK int s3_check_page(const json_t *page, const char *next, struct error *err);
