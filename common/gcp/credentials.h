/* Google's default credentials, and the flows that turn them into access tokens. */
#pragma once
#include "base/json.h"
#include "http/retry.h"

#define GCP_SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define IMPERSONATION_URL "service_account_impersonation_url"

struct gcp_token {
	char *text;
	int64_t lifetime;
};

struct gcp_credentials {
	/* On success the caller owns `token->text`. */
	int (*fetch)(const struct gcp_credentials *self, struct gcp_token *token,
		     struct error *err);
	json_t *info;			/* what the file says */
	struct gcp_credentials *source; /* who does the impersonating */
	bool is_federated;		/* by workload identity federation */
	char *identity;
	char *project, *quota_project; /* either may be NULL */
};

/* Walks the default chain. Only the probe for a metadata server makes a request. */
struct gcp_credentials *gcp_credentials_find(struct error *err);
/* From the text of a credentials file. */
struct gcp_credentials *gcp_credentials_parse(const char *text, size_t length, struct error *err);
void gcp_credentials_free(struct gcp_credentials *credentials); /* accepts NULL */
/* The account that a file says to impersonate, to free, or NULL. */
char *gcp_get_impersonated_account(const json_t *info);
/* The project that gcloud is set to, to free, or NULL. */
char *gcloud_get_project(void);

/* The flows, for `fetch`. */
int gcp_fetch_key_token(const struct gcp_credentials *self, struct gcp_token *token,
			struct error *err);
int gcp_fetch_user_token(const struct gcp_credentials *self, struct gcp_token *token,
			 struct error *err);
int gcp_fetch_external_token(const struct gcp_credentials *self, struct gcp_token *token,
			     struct error *err);
int gcp_fetch_impersonated_token(const struct gcp_credentials *self, struct gcp_token *token,
				 struct error *err);
int gcp_fetch_metadata_server_token(const struct gcp_credentials *self, struct gcp_token *token,
				    struct error *err);

/* Returns 1 with the instance's project (to free) if a metadata server answers, else 0 or -1. */
MUST_CHECK int gcp_find_metadata_server(char **project, struct error *err);
/* Posts `form` to an OAuth token endpoint. A rejection gets `hint`. */
MUST_CHECK int gcp_token_exchange(const char *url, const struct buf *form, const char *hint,
				  struct gcp_token *token, struct error *err);
