/* Cloud Storage, through its JSON API. An object's version is its generation. */
#include "store/gcs.h"
#include "base/memory.h"
#include "http/url.h"
#include "store/download.h"

/* Generations are times in microseconds, so no object has this one. */
#define IMPOSSIBLE_GENERATION "1"

/* A missing bucket is a 404 too, with the same reason: only the message tells them apart. */
static bool is_no_such_object(struct gcp_reply *reply)
{
	return reply->http.status == 404 &&
	       strstr(buf_get_text(&reply->http.body), "No such object");
}

/* Returns 0 where the request failed only because there is no such object. */
static int ignore_missing_object(const struct store *store, struct gcp_reply *reply,
				 struct error *err)
{
	if (!is_no_such_object(reply))
		return store_gcs_add_hint(store, reply, err);
	error_clear(err);
	return 0;
}

struct get_call {
	struct store *store;
	const char *key;
	struct gcp_reply reply;
};

static int send_get(void *context, const struct download *download, struct http_request *request,
		    struct error *err)
{
	struct get_call *call = context;
	struct buf url = store_gcs_build_url(call->store, "storage", call->key);
	int found = 1;

	url_add_query(&url, "alt", "media");
	url_add_query(&url, "ifGenerationMatch", download->version);
	request->url = buf_get_text(&url);
	if (gcp_send(store_get_gcp(call->store), request, &call->reply, err) < 0)
		found = ignore_missing_object(call->store, &call->reply, err);
	list_release(&request->headers);
	buf_release(&url);
	return found;
}

static int gcs_get(struct store *store, const char *key, const struct destination *to,
		   struct object *object, struct error *err)
{
	struct get_call call = {.store = store, .key = key};
	struct download download = {.destination = to,
				    .reply = &call.reply.http,
				    .version_header = "x-goog-generation"};
	int found = download_run(&download, send_get, &call, err);

	if (found > 0)
		found = object_from_reply(object, &call.reply.http, download.version_header, err);
	gcp_reply_release(&call.reply);
	return found;
}

static int gcs_put(struct store *store, const char *key, const char *version,
		   const struct http_body *body, struct error *err)
{
	return store_gcs_put(store, key, version, body, NULL, err);
}

static int gcs_remove(struct store *store, const char *key, struct error *err)
{
	struct buf url = store_gcs_build_url(store, "storage", key);
	struct gcp_reply reply = {0};
	int rc = 0;

	if (gcp_call(store_get_gcp(store), "DELETE", buf_get_text(&url), NULL, &reply, err) < 0)
		rc = ignore_missing_object(store, &reply, err);
	gcp_reply_release(&reply);
	buf_release(&url);
	return rc;
}

/* Permission is checked before the precondition, so a write that cannot succeed tests it. */
static int gcs_check_writable(struct store *store, const char *key, bool exists, struct error *err)
{
	if (!exists &&
	    gcs_put(store, key, IMPOSSIBLE_GENERATION, &(struct http_body){0}, err) < 0 &&
	    err->kind != ERR_CONFLICT)
		return -1;
	error_clear(err);
	return 0;
}

static int visit_page(const json_t *page, store_visitor *visit, void *context, struct error *err)
{
	const json_t *item;
	size_t i;

	json_array_foreach(json_object_get(page, "items"), i, item)
		if (store_visit_entry(json_get_text(item, "name"), json_get_int(item, "size", 0),
				      json_get_text(item, "updated"), visit, context, err) < 0)
			return -1;
	return 0;
}

static int gcs_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
		    struct error *err)
{
	struct gcp_reply reply = {0};
	const char *next_page = NULL;
	int rc;

	do {
		struct buf url = store_gcs_build_url(store, "storage", NULL);

		url_add_query(&url, "prefix", prefix);
		url_add_query(&url, "pageToken", next_page);
		if (gcp_call(store_get_gcp(store), "GET", buf_get_text(&url), NULL, &reply, err) <
		    0)
			rc = store_gcs_add_hint(store, &reply, err);
		else
			rc = visit_page(reply.json, visit, context, err);
		buf_release(&url);
	} while (rc == 0 && (next_page = json_get_text(reply.json, "nextPageToken")));
	gcp_reply_release(&reply);
	return rc;
}

static void gcs_release(struct store *store)
{
	struct gcs_client *client = store->client;

	gcp_free(client->owned);
	free(client);
}

struct store *store_open_gcs(const char *url, struct gcp *gcp, struct error *err)
{
	static const struct store_ops ops = {
		.uploads = &gcs_uploads,
		.get = gcs_get,
		.put = gcs_put,
		.remove = gcs_remove,
		.check_writable = gcs_check_writable,
		.list = gcs_list,
		.release = gcs_release,
	};
	struct store *store = store_new_bucket(&ops, "gs://", url, err);

	if (!store)
		return NULL;
	struct gcs_client *client = store->client = xcalloc(1, sizeof(*client));
	client->gcp = gcp ? gcp : (client->owned = gcp_open(err));
	if (client->gcp)
		return store;
	store_free(store);
	return NULL;
}
