#include "aws/s3.h"

#include "base/memory.h"
#include "cli/log.h"
#include "http/url.h"

#include <ctype.h>
#include <pthread.h>

#define DIRECTORY_BUCKET_SUFFIX "--x-s3"

struct s3_bucket {
	struct aws *aws;
	const char *name;
	pthread_mutex_t lock;
	char *region;
};

struct s3_bucket *s3_bucket_new(struct aws *aws, const char *name)
{
	struct s3_bucket *bucket = xmalloc(sizeof(*bucket));

	*bucket = (struct s3_bucket){
		.aws = aws, .name = name, .region = xstrdup(aws_get_settings(aws)->region)};
	pthread_mutex_init(&bucket->lock, NULL);
	return bucket;
}

void s3_bucket_free(struct s3_bucket *bucket)
{
	if (!bucket)
		return;
	pthread_mutex_destroy(&bucket->lock);
	free(bucket->region);
	free(bucket);
}

/* Directory buckets need zonal endpoints and session keys, and do not list keys in order. */
static int check_bucket_type(const char *bucket, struct error *err)
{
	size_t length = strlen(bucket), suffix_length = strlen(DIRECTORY_BUCKET_SUFFIX);

	if (length < suffix_length ||
	    strcmp(bucket + length - suffix_length, DIRECTORY_BUCKET_SUFFIX) != 0)
		return 0;
	error_set(err, ERR_USAGE,
		  "bucket '%s' is a directory bucket (S3 Express One Zone), which is not supported",
		  bucket);
	return error_add_hint(err, "use a general purpose bucket");
}

/* A host name's last label is never a number. */
static bool has_ip_address(const char *url)
{
	char *host = url_get_host(url);
	const char *last_dot = host ? strrchr(host, '.') : NULL;
	bool is_address =
		host && (*host == '[' || (last_dot && isdigit((unsigned char)last_dot[1])));

	free(host);
	return is_address;
}

/* Returns 1 if `bucket` goes in the host name, 0 if it goes in the path, or -1. */
static int choose_virtual_hosting(const struct aws_settings *settings, const char *bucket,
				  struct error *err)
{
	const char *style = aws_get_s3_setting(settings, "addressing_style") ?: "auto";
	const char *override = aws_get_endpoint_override(settings, "s3");
	/* A dot in the host's name would fall outside the certificate's wildcard. */
	bool is_dns_label = !bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")];

	if (strcmp(style, "auto") == 0)
		return is_dns_label && !override;
	if (strcmp(style, "virtual") == 0)
		return is_dns_label && !(override && has_ip_address(override));
	if (strcmp(style, "path") == 0)
		return 0;
	return error_set(
		err, ERR_USAGE,
		"addressing_style in AWS profile '%s' must be auto, virtual or path, not '%s'",
		settings->profile_name, style);
}

static void add_virtual_host(struct buf *url, const char *origin, const char *bucket)
{
	const char *host = strstr(origin, "://") + strlen("://");
	const char *userinfo_end = memrchr(host, '@', strcspn(host, "/"));

	if (userinfo_end)
		host = userinfo_end + 1;
	buf_printf(url, "%.*s%s.%s/", (int)(host - origin), origin, bucket, host);
}

char *s3_build_url(const struct aws_settings *settings, const char *bucket, const char *region,
		   const struct s3_request *request, struct error *err)
{
	if (check_bucket_type(bucket, err) < 0)
		return NULL;
	int is_virtual = choose_virtual_hosting(settings, bucket, err);
	char *origin = is_virtual < 0 ? NULL : aws_get_endpoint(settings, "s3", "s3", region, err);
	struct buf url = {0};

	if (!origin)
		return NULL;
	if (is_virtual)
		add_virtual_host(&url, origin, bucket);
	else
		buf_printf(&url, "%s/%s/", origin, bucket);
	url_add_path(&url, request->key);
	buf_add_text(&url, request->query ? request->query : "");
	free(origin);
	return buf_detach(&url);
}

static int send_to_region(const struct s3_bucket *bucket, const char *region,
			  const struct s3_request *request, struct aws_reply *reply,
			  struct error *err)
{
	const struct aws_settings *settings = aws_get_settings(bucket->aws);
	const struct aws_call call = {
		.has_checksum = request->has_checksum,
		.service = "s3",
		.region = region,
		.get_keys = aws_get_keys,
		.context = bucket->aws,
		.returns_xml = request->repeated,
		.repeated = request->repeated,
	};
	struct http_request http = request->http;
	char *url = s3_build_url(settings, bucket->name, region, request, err);

	if (!url)
		return -1;
	http.url = url;
	http.ca_file = settings->ca_file;
	int rc = aws_call(&call, &http, reply, err);
	free(url);
	return rc;
}

static bool is_wrong_region(const struct aws_reply *reply)
{
	int status = reply->http.status;

	return status == 301 || status == 302 || status == 307 ||
	       aws_code_is(reply, "AuthorizationHeaderMalformed") ||
	       aws_code_is(reply, "IllegalLocationConstraintException");
}

static char *get_reply_region(const struct aws_reply *reply)
{
	const char *region = http_get_header(&reply->http, "x-amz-bucket-region");

	if (!region)
		region = json_get_text(reply->document, "Error.Region");
	return region && aws_is_region(region) ? xstrdup(region) : NULL;
}

/* A HEAD of the bucket names its region even in an error reply. */
static char *query_region(const struct s3_bucket *bucket, const char *assumed_region)
{
	const struct s3_request request = {.key = "", .http.method = "HEAD"};
	struct aws_reply reply = {0};
	struct error rejection;

	if (send_to_region(bucket, assumed_region, &request, &reply, &rejection) < 0)
		log_verbose("asking for the bucket's region: %s", rejection.message);
	char *region = get_reply_region(&reply);
	aws_reply_release(&reply);
	return region;
}

static void add_hint(const struct s3_bucket *bucket, const struct s3_request *request,
		     const struct aws_reply *reply, struct error *err)
{
	if (is_wrong_region(reply))
		error_add_hint(err, "set AWS_REGION to the bucket's region");
	else if (aws_code_is(reply, "NoSuchBucket"))
		error_add_hint(err, "check the bucket's name, or create it: aws s3 mb s3://%s",
			       bucket->name);
	else if (reply->http.status == 403 && !*err->hint)
		error_add_hint(err, "these credentials need %s in s3://%s",
			       request->required_permissions, bucket->name);
}

int s3_send(struct s3_bucket *bucket, struct s3_request *request, struct aws_reply *reply,
	    struct error *err)
{
	pthread_mutex_lock(&bucket->lock);
	char *assumed_region = xstrdup(bucket->region), *region = NULL;
	pthread_mutex_unlock(&bucket->lock);
	int rc = send_to_region(bucket, assumed_region, request, reply, err);

	if (rc < 0 && is_wrong_region(reply) && !(region = get_reply_region(reply)))
		region = query_region(bucket, assumed_region);
	if (region && strcmp(region, assumed_region) != 0) {
		log_verbose("the bucket %s is in %s", bucket->name, region);
		pthread_mutex_lock(&bucket->lock);
		free(bucket->region);
		bucket->region = xstrdup(region);
		pthread_mutex_unlock(&bucket->lock);
		error_clear(err);
		rc = send_to_region(bucket, region, request, reply, err);
	}
	if (rc < 0)
		add_hint(bucket, request, reply, err);
	list_release(&request->http.headers);
	free(region);
	free(assumed_region);
	return rc;
}
