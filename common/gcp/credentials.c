#include "gcp/credentials.h"

#include "base/env.h"
#include "base/ini.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/url.h"

#include <unistd.h>

#define ACCOUNTS_PATH "projects/-/serviceAccounts/"
#define ACCOUNT_DOMAIN ".iam.gserviceaccount.com"
#define MAX_PATH_LENGTH 1024

static const struct credentials_kind {
	const char *type;
	int (*fetch)(const struct gcp_credentials *, struct gcp_token *, struct error *);
	const char *identity;
	const char *required[4];
} kinds[] = {
	{"service_account", gcp_fetch_key_token, NULL, {"client_email", "private_key"}},
	{"authorized_user",
	 gcp_fetch_user_token,
	 "your gcloud user",
	 {"client_id", "client_secret", "refresh_token"}},
	{"external_account",
	 gcp_fetch_external_token,
	 "the federated identity",
	 {"audience", "subject_token_type", "token_url"}},
};

void gcp_credentials_free(struct gcp_credentials *credentials)
{
	while (credentials) {
		struct gcp_credentials *source = credentials->source;

		json_decref(credentials->info);
		free(credentials->identity);
		free(credentials->project);
		free(credentials->quota_project);
		free(credentials);
		credentials = source;
	}
}

static int require_member(const json_t *info, const char *member, struct error *err)
{
	if (json_get_text(info, member))
		return 0;
	return error_set(err, ERR_FAILED, "\"%s\" is missing", member);
}

static struct gcp_credentials *create_credentials(const struct credentials_kind *kind, json_t *info,
						  struct error *err)
{
	for (const char *const *member = kind->required; *member; member++)
		if (require_member(info, *member, err) < 0)
			return NULL;

	struct gcp_credentials *self = xmalloc(sizeof(*self));
	*self = (struct gcp_credentials){
		.fetch = kind->fetch,
		.is_federated = kind->fetch == gcp_fetch_external_token,
		.info = json_incref(info),
		.identity = xstrdup(kind->identity ? kind->identity
						   : json_get_text(info, "client_email")),
		.project = xstrdup_or_null(json_get_text(info, "project_id")),
		.quota_project = xstrdup_or_null(json_get_text(info, "quota_project_id")),
	};
	return self;
}

static struct gcp_credentials *parse_by_type(json_t *info, struct error *err)
{
	const char *type = json_get_text(info, "type");

	for (size_t i = 0; type && i < ARRAY_LENGTH(kinds); i++)
		if (strcmp(type, kinds[i].type) == 0)
			return create_credentials(&kinds[i], info, err);
	if (type)
		error_set(err, ERR_FAILED, "the type '%s' is not supported", type);
	else
		error_set(err, ERR_FAILED, "\"type\" is missing");
	error_add_hint(err,
		       "use a service account's key, a workload identity configuration, or what "
		       "'gcloud auth application-default login' saves");
	return NULL;
}

static char *get_account_project(const char *email)
{
	const char *at = strchr(email, '@');
	const char *domain = at ? strstr(at, ACCOUNT_DOMAIN) : NULL;

	return domain ? xstrndup(at + 1, (size_t)(domain - at - 1)) : NULL;
}

/* Takes ownership of `source`. */
static struct gcp_credentials *add_impersonation(struct gcp_credentials *source, json_t *info)
{
	const char *quota_project = json_get_text(info, "quota_project_id");
	struct gcp_credentials *self = xmalloc(sizeof(*self));

	*self = (struct gcp_credentials){
		.fetch = gcp_fetch_impersonated_token,
		.info = json_incref(info),
		.source = source,
		.identity = require_allocation(gcp_get_impersonated_account(info)),
		.quota_project = xstrdup_or_null(quota_project),
	};
	self->project = get_account_project(self->identity);
	return self;
}

static struct gcp_credentials *parse_info(json_t *info, struct error *err)
{
	bool is_nested = json_has_text(info, "type", "impersonated_service_account");

	if (is_nested && require_member(info, IMPERSONATION_URL, err) < 0)
		return NULL;
	struct gcp_credentials *source =
		parse_by_type(is_nested ? json_object_get(info, "source_credentials") : info, err);
	if (!source && is_nested)
		error_wrap(err, "in \"source_credentials\"");
	return source && json_get_text(info, IMPERSONATION_URL) ? add_impersonation(source, info)
								: source;
}

struct gcp_credentials *gcp_credentials_parse(const char *text, size_t length, struct error *err)
{
	json_t *info = json_parse(text, length, err);

	if (!info) {
		err->kind = ERR_FAILED;
		error_add_hint(err,
			       "use the JSON as Google wrote it, in UTF-8; a .p12 key will not do");
		return NULL;
	}
	struct gcp_credentials *credentials = parse_info(info, err);
	json_decref(info);
	return credentials;
}

static struct gcp_credentials *read_file(const char *path, struct error *err)
{
	struct buf text = {0};
	struct gcp_credentials *credentials = NULL;

	if (io_read_file(path, &text, MIB, err) < 0)
		err->kind = ERR_FAILED;
	else if (!(credentials = gcp_credentials_parse(text.data, text.length, err)))
		error_wrap(err, "cannot use the Google credentials in '%s'", path);
	buf_release(&text);
	return credentials;
}

static struct gcp_credentials *read_named_file(const char *path, struct error *err)
{
	/* A message about such a path would print the key. */
	if (strstr(path, "\":") || strchr(path, '\n') || strlen(path) > MAX_PATH_LENGTH) {
		error_set(err, ERR_FAILED, "GOOGLE_APPLICATION_CREDENTIALS is not a path");
		error_add_hint(err, "the JSON of a key goes in DIFFSYNC_GOOGLE_CREDENTIALS");
		return NULL;
	}
	struct gcp_credentials *credentials = read_file(path, err);
	if (!credentials)
		error_add_hint(err, "GOOGLE_APPLICATION_CREDENTIALS names that file");
	return credentials;
}

static struct gcp_credentials *find_instance_credentials(struct error *err)
{
	char *project = NULL;
	int found = env_is_true("NO_GCE_CHECK") ? 0 : gcp_find_metadata_server(&project, err);

	if (found == 0) {
		error_set(err, ERR_FAILED, "found no Google credentials");
		error_add_hint(err, "run 'gcloud auth application-default login'");
		error_add_hint(err, "or set GOOGLE_APPLICATION_CREDENTIALS to a key file; "
				    "diffsync-credentials(7) has the other ways");
	}
	if (found <= 0)
		return NULL;
	struct gcp_credentials *self = xmalloc(sizeof(*self));
	*self = (struct gcp_credentials){
		.fetch = gcp_fetch_metadata_server_token,
		.identity = xstrdup("this machine's service account"),
		.project = project,
	};
	return self;
}

/* NULL if there is no home. */
static char *get_gcloud_path(const char *name)
{
	const char *chosen = env_get_text("CLOUDSDK_CONFIG");
	char *directory = chosen ? xstrdup(chosen) : get_home_path(".config/gcloud");
	char *path = directory ? xasprintf("%s/%s", directory, name) : NULL;

	free(directory);
	return path;
}

static struct gcp_credentials *search_providers(struct error *err)
{
	const char *json = env_get_text("DIFFSYNC_GOOGLE_CREDENTIALS");
	const char *named = env_get_text("GOOGLE_APPLICATION_CREDENTIALS");
	struct gcp_credentials *credentials;

	if (json) {
		if (!(credentials = gcp_credentials_parse(json, strlen(json), err)))
			error_wrap(err, "cannot use DIFFSYNC_GOOGLE_CREDENTIALS");
		return credentials;
	}
	if (named)
		return read_named_file(named, err);
	char *saved = get_gcloud_path("application_default_credentials.json");
	credentials = saved && access(saved, F_OK) == 0 ? read_file(saved, err)
							: find_instance_credentials(err);
	free(saved);
	return credentials;
}

/* What a file would say for `chain`: the account to act as, after any that delegate to it. */
static json_t *build_impersonation_info(const char *origin, const char *chain)
{
	struct list accounts = {0};
	struct buf url = {0};
	json_t *delegates = json_array();

	list_append_names(&accounts, chain);
	for (size_t i = 0; i + 1 < accounts.count; i++)
		json_array_append_new(delegates,
				      json_sprintf(ACCOUNTS_PATH "%s", accounts.items[i]));
	buf_printf(&url, "%s/v1/" ACCOUNTS_PATH, origin);
	url_add_escaped(&url, accounts.items[accounts.count - 1]);
	buf_add_text(&url, ":generateAccessToken");
	json_t *info =
		json_pack("{so so}", IMPERSONATION_URL, json_make_lossy_string(buf_get_text(&url)),
			  "delegates", delegates);
	buf_release(&url);
	list_release(&accounts);
	return info;
}

struct gcp_credentials *gcp_credentials_find(struct error *err)
{
	const char *chain = env_get_text("DIFFSYNC_GOOGLE_IMPERSONATE");
	char *origin = url_normalize_endpoint(
		env_get_text_or("DIFFSYNC_IAM_URL", "https://iamcredentials.googleapis.com"),
		"DIFFSYNC_IAM_URL", err);
	struct gcp_credentials *credentials = origin ? search_providers(err) : NULL;

	if (credentials && chain) {
		json_t *info = build_impersonation_info(origin, chain);

		credentials = add_impersonation(credentials, info);
		json_decref(info);
	}
	free(origin);
	return credentials;
}

static char *get_gcloud_configuration_path(void)
{
	char *pointer = get_gcloud_path("active_config");
	struct error ignored;
	char *active = pointer ? text_read_value(pointer, &ignored) : NULL;
	char *file =
		xasprintf("configurations/config_%s", env_get_text_or("CLOUDSDK_ACTIVE_CONFIG_NAME",
								      active ? active : "default"));
	char *path = get_gcloud_path(file);

	free(file);
	free(active);
	free(pointer);
	return path;
}

char *gcloud_get_project(void)
{
	char *path = get_gcloud_configuration_path();
	struct error ignored; /* the caller then says how to name a project */
	json_t *settings = ini_read(path, &ignored);
	char *project = xstrdup_or_null(
		env_get_text_or("CLOUDSDK_CORE_PROJECT", json_get_text(settings, "core.project")));

	json_decref(settings);
	free(path);
	return project;
}
