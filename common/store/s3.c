/* S3 and compatible stores. An object's version is its ETag. */
#include "store/s3.h"
#include "aws/s3_list.h"
#include "base/env.h"
#include "base/memory.h"
#include "store/download.h"

#define MAX_PUT_SIZE ((uint64_t)5 * GIB)
#define IMPOSSIBLE_ETAG "\"00000000000000000000000000000000\""
#define PUT_PERMISSIONS                                                                            \
	"s3:PutObject (and any encryption headers that the bucket policy requires: see diffsync-credentials(7))"
#define SINGLE_WRITER_VARIABLE "DIFFSYNC_S3_SINGLE_WRITER"

struct get_call {
	struct store *store;
	const char *key;
	struct aws_reply reply;
};

static int send_get(void *context, const struct download *download, struct http_request *http,
		    struct error *err)
{
	struct get_call *call = context;
	struct s3_request request = {.key = call->key, .http = *http};

	if (download->version)
		http_add_header(&request.http.headers, "If-Match: %s", download->version);
	if (store_s3_send(
		    call->store, &request,
		    "s3:GetObject, and s3:ListBucket to tell a missing key from a forbidden one,",
		    &call->reply, err) == 0)
		return 1;
	if (!aws_code_is(&call->reply, "NoSuchKey"))
		return -1;
	error_clear(err);
	return 0;
}

static int s3_get(struct store *store, const char *key, const struct destination *to,
		  struct object *object, struct error *err)
{
	struct get_call call = {.store = store, .key = key};
	struct download download = {
		.destination = to, .reply = &call.reply.http, .version_header = "ETag"};
	int found = download_run(&download, send_get, &call, err);

	if (found > 0)
		found = object_from_reply(object, &call.reply.http, download.version_header, err);
	aws_reply_release(&call.reply);
	return found;
}

/* Object Lock demands it. Where MD5 is forbidden, the signature still covers the body. */
static void add_md5(struct http_request *request)
{
	char md5[MD5_BASE64_BUFFER_SIZE];
	struct error ignored = {0};

	if (http_body_compute_md5(&request->body, md5, &ignored) == 0)
		http_add_header(&request->headers, "Content-MD5: %s", md5);
}

static int send_put(struct store *store, const char *key, const char *version,
		    const struct http_body *body, struct error *err)
{
	struct s3_request request = {.key = key, .http = {.method = "PUT", .body = *body}};
	struct aws_reply reply = {0};

	if (body->length > MAX_PUT_SIZE)
		return error_set(err, ERR_FAILED,
				 "the size %llu is over the limit of 5 GiB for one PUT",
				 (unsigned long long)body->length);
	add_md5(&request.http);
	store_s3_add_encryption(store, &request.http.headers);
	if (version && *version)
		http_add_header(&request.http.headers, "If-Match: %s", version);
	else if (version)
		list_append(&request.http.headers, "If-None-Match: *");
	int rc = store_s3_send(store, &request, PUT_PERMISSIONS, &reply, err);
	if (version && (reply.http.status == 412 || aws_code_is(&reply, "NoSuchKey")))
		err->kind = ERR_CONFLICT;
	else if (version && reply.http.status == 501)
		error_add_hint(err, "this store lacks conditional writes: use another, or a file");
	aws_reply_release(&reply);
	return rc;
}

/* AWS enforces preconditions; some compatible stores accept the headers and ignore them. */
static bool needs_precondition_probe(const struct store *store)
{
	return store->verifies_preconditions && store_s3_has_custom_endpoint(store) &&
	       !env_is_true(SINGLE_WRITER_VARIABLE);
}

/* Sends a write that `false_version` must prevent. `content` is what the object already holds,
 * so that a store which accepts the write changes nothing. */
static int probe_precondition(struct store *store, const char *key, const char *false_version,
			      const struct http_body *content, struct error *err)
{
	if (send_put(store, key, false_version, content, err) == 0) {
		error_set(
			err, ERR_FAILED,
			"the S3 endpoint ignores %s on PUT, so concurrent runs could overwrite each "
			"other's commits",
			*false_version ? "If-Match" : "If-None-Match");
		return error_add_hint(err, "use a store with conditional writes; or, if runs never "
					   "overlap, set " SINGLE_WRITER_VARIABLE "=true");
	}
	if (err->kind != ERR_CONFLICT)
		return -1;
	error_clear(err);
	return 0;
}

static int probe_if_match(struct store *store, const char *key, struct error *err)
{
	struct object object = {0};
	int rc = store_get(store, key, MAX_SWAPPED_SIZE, &object, err);
	const struct http_body content = {.data = object.data.data, .length = object.data.length};

	if (rc > 0)
		rc = probe_precondition(store, key, IMPOSSIBLE_ETAG, &content, err);
	object_release(&object);
	return rc;
}

static int s3_put(struct store *store, const char *key, const char *version,
		  const struct http_body *body, struct error *err)
{
	if (!version || !needs_precondition_probe(store))
		return send_put(store, key, version, body, err);
	if (*version && probe_if_match(store, key, err) < 0)
		return -1;
	if (send_put(store, key, version, body, err) < 0)
		return -1;
	/* If-None-Match can be tested only once the object exists. */
	return *version ? 0 : probe_precondition(store, key, VERSION_ABSENT, body, err);
}

static int s3_remove(struct store *store, const char *key, struct error *err)
{
	struct s3_request request = {.key = key, .http.method = "DELETE"};
	struct aws_reply reply = {0};
	int rc = store_s3_send(store, &request, "s3:DeleteObject", &reply, err);

	if (aws_code_is(&reply, "NoSuchKey")) {
		error_clear(err);
		rc = 0;
	}
	aws_reply_release(&reply);
	return rc;
}

/* Permission is checked first, so a write that cannot succeed tests it. This one has two errors,
 * since some stores ignore one or the other. */
static int s3_check_writable(struct store *store, const char *key, bool exists, struct error *err)
{
	struct s3_request request = {
		.key = key,
		.http = {.method = "PUT", .body = {.data = "\n", .length = 1}, .max_attempts = 1},
	};
	struct aws_reply reply = {0};

	if (exists)
		return needs_precondition_probe(store) ? probe_if_match(store, key, err) : 0;
	store_s3_add_encryption(store, &request.http.headers);
	list_append(&request.http.headers, "If-Match: " IMPOSSIBLE_ETAG);
	list_append(&request.http.headers, "Content-MD5: AAAAAAAAAAAAAAAAAAAAAA==");
	int rc = store_s3_send(store, &request, PUT_PERMISSIONS, &reply, err);
	if (rc == 0) {
		rc = s3_remove(store, key, err);
	} else if (reply.http.status != 403 && err->kind != ERR_INTERRUPTED) {
		error_clear(err);
		rc = 0;
	}
	aws_reply_release(&reply);
	return rc;
}

static int visit_page(const json_t *page, store_visitor *visit, void *context, struct error *err)
{
	const json_t *item;
	size_t i;

	json_array_foreach(json_get_member(page, "Contents"), i, item) {
		char *key = s3_get_listed_key(page, item, "Key");
		int rc =
			store_visit_entry(key, json_get_int(item, "Size", 0),
					  json_get_text(item, "LastModified"), visit, context, err);

		free(key);
		if (rc < 0)
			return -1;
	}
	return 0;
}

static int s3_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
		   struct error *err)
{
	const struct s3_client *client = store->client;
	struct s3_listing listing = {.prefix = prefix};
	int rc;

	while ((rc = s3_list_next_page(client->bucket, &listing, err)) == 0 &&
	       (rc = visit_page(listing.page, visit, context, err)) == 0 && listing.token)
		continue;
	s3_listing_release(&listing);
	return rc;
}

static void s3_release(struct store *store)
{
	struct s3_client *client = store->client;

	s3_bucket_free(client->bucket);
	aws_free(client->aws);
	free(client);
}

struct store *store_open_s3(const char *url, struct error *err)
{
	static const struct store_ops ops = {
		.uploads = &s3_uploads,
		.get = s3_get,
		.put = s3_put,
		.remove = s3_remove,
		.check_writable = s3_check_writable,
		.list = s3_list,
		.release = s3_release,
	};
	struct store *store = store_new_bucket(&ops, "s3://", url, err);

	if (!store)
		return NULL;
	struct s3_client *client = store->client = xcalloc(1, sizeof(*client));
	if (!(client->aws = aws_open(err))) {
		store_free(store);
		return NULL;
	}
	client->bucket = s3_bucket_new(client->aws, store->bucket);
	return store;
}
