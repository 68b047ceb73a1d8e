/* Cloud Storage requests, for both objects and uploads. */
#include "http/url.h"
#include "store/gcs.h"

struct gcp *store_get_gcp(const struct store *store)
{
	return ((const struct gcs_client *)store->client)->gcp;
}

struct buf store_gcs_build_url(const struct store *store, const char *api, const char *key)
{
	struct buf url = {0};

	buf_printf(&url, "%s/%s/v1/b/%s/o", gcp_get_storage_origin(store_get_gcp(store)), api,
		   store->bucket);
	if (key) {
		buf_add_char(&url, '/');
		url_add_escaped(&url, key);
	}
	return url;
}

int store_gcs_add_hint(const struct store *store, const struct gcp_reply *reply, struct error *err)
{
	if (reply->http.status == 404) {
		err->kind = ERR_FAILED;
		error_add_hint(err,
			       "check the bucket's name, or create it: "
			       "gcloud storage buckets create gs://%s",
			       store->bucket);
	} else if (reply->http.status == 403 && strstr(err->message, "storage.objects.")) {
		error_add_hint(err, "grant %s roles/storage.objectUser on gs://%s",
			       gcp_get_identity(store_get_gcp(store)), store->bucket);
	}
	return -1;
}

int store_gcs_put(struct store *store, const char *key, const char *version,
		  const struct http_body *body, const char *md5, struct error *err)
{
	struct buf url = store_gcs_build_url(store, "upload/storage", NULL);
	struct gcp_reply reply = {0};

	url_add_query(&url, "uploadType", "media");
	url_add_query(&url, "name", key);
	url_add_query(&url, "ifGenerationMatch", version && !*version ? "0" : version);
	struct http_request request = {.method = "POST", .url = buf_get_text(&url), .body = *body};
	list_append(&request.headers, "Content-Type: application/octet-stream");
	int rc = gcp_send(store_get_gcp(store), &request, &reply, err);
	if (rc < 0)
		store_gcs_add_hint(store, &reply, err);
	else if (json_get_int(reply.json, "size", -1) != (int64_t)body->length)
		rc = error_set(err, ERR_FAILED, "the reply does not confirm the %llu bytes sent",
			       (unsigned long long)body->length);
	else if (md5 && !json_has_text(reply.json, "md5Hash", md5))
		rc = error_set(err, ERR_RETRY,
			       "the MD5 of the stored object differs from that of the data sent");
	list_release(&request.headers);
	gcp_reply_release(&reply);
	buf_release(&url);
	return rc;
}
