#include "base/memory.h"
#include "store/backend.h"

int upload_begin(struct store *store, struct upload *upload, struct error *err)
{
	return store->ops->uploads->begin ? store->ops->uploads->begin(store, upload, err) : 0;
}

char *upload_send(struct store *store, const struct upload *upload, const struct upload_part *part,
		  struct error *err)
{
	return store->ops->uploads->send(store, upload, part, err);
}

int upload_publish(struct store *store, const struct upload *upload, struct error *err)
{
	return store->ops->uploads->publish(store, upload, err);
}

void upload_release(struct upload *upload)
{
	free(upload->id);
	upload->id = NULL;
	buf_release(&upload->tags);
}

char *upload_get_staged_key(const struct upload *upload, unsigned number)
{
	/* The number hides the extension from a reader that takes every *.parquet. */
	return xasprintf("%s_%s.%u", upload->staging_prefix,
			 upload->unique_name ?: basename(upload->key), number);
}

struct upload_search {
	upload_visitor *visit;
	void *context;
};

static int visit_staged_object(void *search, const struct store_entry *entry, struct error *err)
{
	const struct upload_search *s = search;

	return s->visit(s->context, entry->key, NULL, err);
}

int upload_list(struct store *store, const char *prefix, const char *staging_prefix,
		upload_visitor *visit, void *context, struct error *err)
{
	const struct upload_ops *ops = store->ops->uploads;

	if (ops->list && ops->list(store, prefix, staging_prefix, visit, context, err) < 0)
		return -1;
	return store_list(store, staging_prefix, visit_staged_object,
			  &(struct upload_search){visit, context}, err);
}

int upload_discard(struct store *store, const char *key, const char *id, struct error *err)
{
	const struct upload_ops *ops = store->ops->uploads;

	return id && ops->abort ? ops->abort(store, key, id, err) : store_delete(store, key, err);
}

static int match_key(void *requested, const struct store_entry *entry, struct error *err)
{
	const char **key = requested;

	(void)err;
	if (*key && strcmp(*key, entry->key) == 0)
		*key = NULL;
	return 0;
}

int upload_confirm_published(struct store *store, const struct upload *upload, struct error *err)
{
	const char *missing = upload->key;

	error_clear(err);
	if (store_list(store, upload->key, match_key, (void *)&missing, err) < 0)
		return -1;
	return missing ? error_set(err, ERR_NOT_FOUND, "the upload of '%s' no longer exists",
				   upload->key)
		       : 0;
}
