#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"

#define BUCKET_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct store *store_new_bucket(const struct store_ops *ops, const char *scheme, const char *url,
			       struct error *err)
{
	const char *bucket = text_starts_with(url, scheme) ? url + strlen(scheme) : "";
	size_t length = strspn(bucket, BUCKET_LETTERS);

	if (length < 3 || (bucket[length] && bucket[length] != '/')) {
		error_set(err, ERR_USAGE, "the URL does not start with %s and a bucket's name",
			  scheme);
		error_add_hint(err,
			       "write %sBUCKET/KEY, where BUCKET is three or more letters, "
			       "digits, '.', '-' or '_'",
			       scheme);
		return NULL;
	}
	struct store *store = xmalloc(sizeof(*store));
	*store = (struct store){
		.ops = ops,
		.scheme = scheme,
		.bucket = xstrndup(bucket, length),
		.path = xstrdup(bucket + length + (bucket[length] == '/')),
	};
	return store;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	if (store->ops->release)
		store->ops->release(store);
	free(store->bucket);
	free(store->path);
	free(store);
}

const char *store_get_path(const struct store *store)
{
	return store->path;
}

char *store_get_url(const struct store *store, const char *key)
{
	return store->bucket ? xasprintf("%s%s/%s", store->scheme, store->bucket, key)
			     : xstrdup(key);
}

bool store_is_files(const struct store *store)
{
	return !store->bucket;
}

void store_set_encryption(struct store *store, const char *algorithm, const char *kms_key)
{
	store->encryption = algorithm;
	store->kms_key = kms_key;
}

void store_verify_preconditions(struct store *store)
{
	store->verifies_preconditions = true;
}

void object_release(struct object *object)
{
	buf_release(&object->data);
	free(object->version);
	object->version = NULL;
}

int object_from_reply(struct object *object, struct http_reply *reply, const char *version_header,
		      struct error *err)
{
	const char *version = http_get_header(reply, version_header);

	if (!version || !*version)
		return error_set(err, ERR_FAILED, "the reply has no %s header", version_header);
	*object = (struct object){reply->body, xstrdup(version)};
	reply->body = (struct buf){0};
	return 1;
}

int store_visit_entry(const char *key, int64_t size, const char *modified, store_visitor *visit,
		      void *context, struct error *err)
{
	struct store_entry entry = {.key = key, .size = (uint64_t)size};

	if (!key || !parse_instant(modified, &entry.modified))
		return error_set(err, ERR_FAILED, "an object is listed without a name or a time");
	return visit(context, &entry, err);
}

/* A request without a key is one for the bucket: a GET would list it, and a DELETE remove it. */
static int check_key(const char *key, struct error *err)
{
	if (*key && key[strlen(key) - 1] != '/')
		return 0;
	error_set(err, ERR_USAGE, "the URL names a directory, not an object");
	return error_add_hint(err, "add a name after the last '/'");
}

int store_get(struct store *store, const char *key, size_t limit, struct object *object,
	      struct error *err)
{
	object_release(object);
	if (check_key(key, err) < 0)
		return -1;
	return store->ops->get(store, key, &(struct destination){.limit = limit}, object, err);
}

int store_read(struct store *store, const char *key, http_sink *sink, void *context,
	       struct error *err)
{
	const struct destination to = {.sink = sink, .context = context};
	struct object object = {0};
	int found = check_key(key, err) < 0 ? -1 : store->ops->get(store, key, &to, &object, err);

	object_release(&object);
	if (found == 0)
		return error_set(err, ERR_NOT_FOUND, "the object does not exist");
	return found < 0 ? -1 : 0;
}

int store_put(struct store *store, const char *key, const struct http_body *body, struct error *err)
{
	return check_key(key, err) < 0 ? -1 : store->ops->put(store, key, NULL, body, err);
}

int store_compare_and_swap(struct store *store, const char *key, const char *version,
			   const struct buf *data, struct error *err)
{
	const struct http_body body = {.data = data->data, .length = data->length};
	struct object now = {0};

	if (check_key(key, err) < 0)
		return -1;
	if (store->ops->put(store, key, version ? version : VERSION_ABSENT, &body, err) == 0)
		return 0;
	if (err->kind != ERR_CONFLICT)
		return -1;
	/* A write that is repeated after a lost reply conflicts with its own success. */
	error_clear(err);
	int found = store_get(store, key, MAX_SWAPPED_SIZE, &now, err);
	bool is_ours = found > 0 && now.data.length == data->length &&
		       (!data->length || memcmp(now.data.data, data->data, data->length) == 0);
	object_release(&now);
	if (found < 0)
		return -1;
	return is_ours ? 0
		       : error_set(err, ERR_CONFLICT, "the object has changed since it was read");
}

int store_delete(struct store *store, const char *key, struct error *err)
{
	return check_key(key, err) < 0 ? -1 : store->ops->remove(store, key, err);
}

int store_check_writable(struct store *store, const char *key, bool exists, struct error *err)
{
	return check_key(key, err) < 0 ? -1 : store->ops->check_writable(store, key, exists, err);
}

int store_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
	       struct error *err)
{
	return store->ops->list(store, prefix, visit, context, err);
}

bool store_is_data_path(const char *name)
{
	for (const char *end;; name = end + 1) {
		end = strchrnul(name, '/');
		bool is_partition = *end && memchr(name, '=', (size_t)(end - name));

		if ((*name == '_' || *name == '.') && !is_partition)
			return false;
		if (!*end)
			return *name && !strstr(name, "_$folder$");
	}
}

int store_make_directory(struct store *store, const char *directory, struct error *err)
{
	return store->ops->make_directory ? store->ops->make_directory(directory, err) : 0;
}
