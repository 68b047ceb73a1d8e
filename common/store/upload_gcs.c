/* Each part is a staged object. Publishing composes them, which moves no data. */
#include "base/memory.h"
#include "http/url.h"
#include "store/gcs.h"

#define MAX_SOURCES 32U /* of one compose request */

static char *send_part(struct store *store, const struct upload *upload,
		       const struct upload_part *part, struct error *err)
{
	char *staged_key = upload_get_staged_key(upload, part->number), md5[MD5_BASE64_BUFFER_SIZE];
	int rc = http_body_compute_md5(&part->body, md5, err);

	if (rc == 0)
		rc = store_gcs_put(store, staged_key, NULL, &part->body, md5, err);
	free(staged_key);
	return rc < 0 ? NULL : xstrdup("");
}

/* Composes the staged objects numbered `first` to `last` into `key`. `generation` may be NULL. */
static int compose_staged_objects(struct store *store, const struct upload *upload, unsigned first,
				  unsigned last, const char *key, const char *generation,
				  struct error *err)
{
	struct buf url = store_gcs_build_url(store, "storage", key);
	struct gcp_reply reply = {0};
	json_t *sources = json_array();
	json_t *metadata = upload->unique_name
				   ? json_pack("{ss}", UPLOAD_METADATA_KEY, upload->unique_name)
				   : NULL;
	json_t *body = json_pack("{so s{ss so*}}", "sourceObjects", sources, "destination",
				 "contentType", "application/octet-stream", "metadata", metadata);

	for (unsigned number = first; number <= last; number++) {
		char *staged_key = upload_get_staged_key(upload, number);

		json_array_append_new(sources, json_pack("{ss}", "name", staged_key));
		free(staged_key);
	}
	buf_add_text(&url, "/compose");
	url_add_query(&url, "ifGenerationMatch", generation);
	int rc = gcp_call(store_get_gcp(store), "POST", buf_get_text(&url), body, &reply, err);
	if (reply.http.status == 404 || reply.http.status == 412)
		err->kind = ERR_NOT_FOUND;
	else if (rc == 0 && generation &&
		 json_get_int(reply.json, "size", -1) != (int64_t)upload->size)
		rc = error_set(err, ERR_FAILED, "the reply does not confirm its size");
	gcp_reply_release(&reply);
	json_decref(body);
	buf_release(&url);
	return rc;
}

/* The tags are empty, so each of their bytes stands for a part. */
static unsigned count_staged_objects(const struct upload *upload)
{
	unsigned level_size = (unsigned)upload->tags.length, staged_count = level_size;

	while (level_size > MAX_SOURCES) {
		level_size = (level_size + MAX_SOURCES - 1) / MAX_SOURCES;
		staged_count += level_size;
	}
	return staged_count;
}

/* Over MAX_SOURCES parts are composed in levels of intermediate objects, numbered after them. */
static int compose_object(struct store *store, const struct upload *upload, const char *generation,
			  struct error *err)
{
	unsigned first = 1, last = (unsigned)upload->tags.length;

	while (last - first >= MAX_SOURCES) {
		unsigned level_end = last;

		for (; first <= level_end; first = MIN(first + MAX_SOURCES, level_end + 1)) {
			char *staged_key = upload_get_staged_key(upload, ++last);
			int rc = compose_staged_objects(store, upload, first,
							MIN(first + MAX_SOURCES - 1, level_end),
							staged_key, NULL, err);

			free(staged_key);
			if (rc < 0)
				return -1;
		}
	}
	return compose_staged_objects(store, upload, first, last, upload->key, generation, err);
}

/* Reads the resource of the object that `upload` overwrites. Returns 1 if it has that upload's
 * data, or else 0, or -1. */
static int read_destination(struct store *store, const struct upload *upload,
			    struct gcp_reply *reply, struct error *err)
{
	struct buf url = store_gcs_build_url(store, "storage", upload->key);
	int rc = gcp_call(store_get_gcp(store), "GET", buf_get_text(&url), NULL, reply, err);

	buf_release(&url);
	if (rc < 0 && reply->http.status != 404)
		return -1;
	error_clear(err);
	return json_has_text(reply->json, "metadata." UPLOAD_METADATA_KEY, upload->unique_name);
}

/* The precondition keeps a delayed request from overwriting a later upload. */
static int overwrite_object(struct store *store, const struct upload *upload, struct error *err)
{
	struct gcp_reply reply = {0};
	int rc = read_destination(store, upload, &reply, err);

	if (rc == 0)
		rc = compose_object(store, upload, json_get_text(reply.json, "generation") ?: "0",
				    err);
	if (rc < 0 && err->kind == ERR_NOT_FOUND &&
	    (rc = read_destination(store, upload, &reply, err)) == 0)
		rc = error_set(err, ERR_NOT_FOUND, "the upload '%s' no longer exists",
			       upload->unique_name);
	gcp_reply_release(&reply);
	return rc < 0 ? -1 : 0;
}

static int create_object(struct store *store, const struct upload *upload, struct error *err)
{
	if (compose_object(store, upload, "0", err) == 0)
		return 0;
	return err->kind == ERR_NOT_FOUND ? upload_confirm_published(store, upload, err) : -1;
}

static int publish_upload(struct store *store, const struct upload *upload, struct error *err)
{
	int rc = upload->unique_name ? overwrite_object(store, upload, err)
				     : create_object(store, upload, err);
	unsigned staged_count = count_staged_objects(upload);

	for (unsigned number = 1; rc == 0 && number <= staged_count; number++) {
		char *staged_key = upload_get_staged_key(upload, number);

		rc = store_delete(store, staged_key, err);
		free(staged_key);
	}
	return rc;
}

const struct upload_ops gcs_uploads = {
	.send = send_part,
	.publish = publish_upload,
};
