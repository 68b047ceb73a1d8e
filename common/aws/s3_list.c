#include "aws/s3_list.h"

#include "base/memory.h"
#include "http/url.h"

#define NEXT_TOKEN "NextContinuationToken"

int s3_check_page(const json_t *page, const char *next, struct error *err)
{
	if (page && (!json_has_text(page, "IsTruncated", "true") || json_get_text(page, next)))
		return 0;
	return error_set(err, ERR_FAILED, "the reply is not a complete listing");
}

int s3_list_next_page(struct s3_bucket *bucket, struct s3_listing *l, struct error *err)
{
	struct aws_reply reply = {0};
	struct buf query = {0};

	/* XML cannot hold every character that a key can. */
	buf_add_text(&query, "?list-type=2&encoding-type=url");
	url_add_query(&query, "delimiter", l->by_directory ? "/" : NULL);
	url_add_query(&query, "max-keys", l->uses_short_pages ? "100" : NULL);
	url_add_query(&query, "prefix", l->prefix);
	url_add_query(&query, "start-after", l->token ? NULL : l->after);
	url_add_query(&query, "continuation-token", l->token);
	struct s3_request request = {
		.key = "",
		.query = buf_get_text(&query),
		.repeated = l->by_directory ? "CommonPrefixes" : "Contents",
		.required_permissions = "s3:ListBucket",
	};
	int rc = s3_send(bucket, &request, &reply, err);
	s3_listing_release(l);
	l->page = json_incref(json_get_member(reply.document, "ListBucketResult"));
	if (json_has_text(l->page, "IsTruncated", "true"))
		l->token = xstrdup_or_null(json_get_text(l->page, NEXT_TOKEN));
	aws_reply_release(&reply);
	buf_release(&query);
	return rc < 0 ? -1 : s3_check_page(l->page, NEXT_TOKEN, err);
}

void s3_listing_release(struct s3_listing *l)
{
	json_decref(l->page);
	free(l->token);
	l->page = NULL;
	l->token = NULL;
}

char *s3_get_listed_key(const json_t *page, const json_t *item, const char *name)
{
	char *key = xstrdup_or_null(json_get_text(item, name));

	if (key && json_has_text(page, "EncodingType", "url"))
		form_decode(key);
	return key;
}
