/* What each kind of store implements. The contracts are those of store.h. */
#pragma once
#include "store/upload.h"

/* The version that an object has while it does not exist. */
#define VERSION_ABSENT ""
#define MAX_SWAPPED_SIZE (16 * MIB)

/* To `sink` if that is set, else to memory, up to `limit` bytes. */
struct destination {
	size_t limit;
	http_sink *sink;
	void *context;
};

struct upload_ops {
	int (*begin)(struct store *, struct upload *, struct error *); /* optional */
	char *(*send)(struct store *, const struct upload *, const struct upload_part *,
		      struct error *);
	int (*publish)(struct store *, const struct upload *, struct error *);
	/* Optional: what store_list() does not show, and the removal of that if it has an id. */
	int (*list)(struct store *, const char *prefix, const char *staging_prefix,
		    upload_visitor *, void *, struct error *);
	int (*abort)(struct store *, const char *key, const char *id, struct error *);
};

struct store_ops {
	const struct upload_ops *uploads;
	int (*get)(struct store *, const char *key, const struct destination *, struct object *,
		   struct error *);
	/* With a `version`, fails with ERR_CONFLICT unless the object still has it. */
	int (*put)(struct store *, const char *key, const char *version, const struct http_body *,
		   struct error *);
	int (*remove)(struct store *, const char *key, struct error *);
	int (*check_writable)(struct store *, const char *key, bool exists, struct error *);
	int (*list)(struct store *, const char *prefix, store_visitor *, void *context,
		    struct error *);
	int (*make_directory)(const char *directory, struct error *); /* optional */
	void (*release)(struct store *);			      /* optional; frees `client` */
};

struct store {
	const struct store_ops *ops;
	const char *scheme; /* such as "s3://"; "" for files */
	char *bucket;	    /* NULL for files */
	char *path;
	void *client;
	const char *encryption, *kms_key;
	bool verifies_preconditions;
};

/* A store without a client yet, from a URL that must start with `scheme`. */
struct store *store_new_bucket(const struct store_ops *ops, const char *scheme, const char *url,
			       struct error *err);
/* Takes ownership of the reply's body, and its `version_header`. Returns 1, or -1. */
MUST_CHECK int object_from_reply(struct object *object, struct http_reply *reply,
				 const char *version_header, struct error *err);
/* Visits one entry of a listing, whose `key` and `modified` may have been missing. */
MUST_CHECK int store_visit_entry(const char *key, int64_t size, const char *modified,
				 store_visitor *visit, void *context, struct error *err);

/* The metadata key under which an object keeps the `unique_name` of its upload. */
#define UPLOAD_METADATA_KEY "diffsync-upload"

char *upload_get_staged_key(const struct upload *upload, unsigned number);
/* For an upload that is gone: passes if its object exists, else ERR_NOT_FOUND. */
MUST_CHECK int upload_confirm_published(struct store *store, const struct upload *upload,
					struct error *err);
