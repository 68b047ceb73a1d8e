/* Declarations private to the Cloud Storage store. */
#pragma once
#include "gcp/gcp.h"
#include "store/backend.h"

struct gcs_client {
	struct gcp *gcp;
	struct gcp *owned; /* the same, unless the caller lent it */
};

extern const struct upload_ops gcs_uploads;

struct gcp *store_get_gcp(const struct store *store);
/* `key` may be NULL. */
struct buf store_gcs_build_url(const struct store *store, const char *api, const char *key);
/* With `md5`, in base64, fails unless that is what arrived. */
MUST_CHECK int store_gcs_put(struct store *store, const char *key, const char *version,
			     const struct http_body *body, const char *md5, struct error *err);
/* Adds the hint for a missing bucket or permission. Returns -1. */
int store_gcs_add_hint(const struct store *store, const struct gcp_reply *reply, struct error *err);
