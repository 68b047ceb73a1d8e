/* The order in which AWS keys are looked up, and the providers that need no network. */
#include "aws/providers.h"
#include "base/calendar.h"
#include "base/env.h"
#include "base/memory.h"
#include "base/subprocess.h"
#include "cli/log.h"

#define MAX_ROLE_CHAIN_LENGTH 10
#define PROCESS_TIMEOUT (2 * MINUTE)

static int set_static_keys(const char *id, const char *secret, const char *token,
			   struct aws_keys *keys)
{
	*keys = (struct aws_keys){xstrdup(id), xstrdup(secret), xstrdup_or_null(token), 0};
	return 1;
}

static int read_environment_keys(struct aws_keys *keys, struct error *err)
{
	const char *id = env_get_text("AWS_ACCESS_KEY_ID"),
		   *secret = env_get_text("AWS_SECRET_ACCESS_KEY");

	if (id && secret)
		return set_static_keys(id, secret, env_get_text("AWS_SESSION_TOKEN"), keys);
	if (!id && !secret)
		return 0;
	error_set(err, ERR_FAILED, "%s is not set",
		  id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
	return error_add_hint(err,
			      "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
}

static bool has_quotes_or_comment(const char *value)
{
	return value &&
	       (*value == '"' || *value == '\'' || strstr(value, " #") || strstr(value, " ;"));
}

static int read_section_keys(const json_t *section, struct aws_keys *keys, struct error *err)
{
	const char *id = json_get_text(section, "aws_access_key_id");
	const char *secret = json_get_text(section, "aws_secret_access_key");

	/* AWS's own tools would send those as part of the key. */
	if (has_quotes_or_comment(id) || has_quotes_or_comment(secret))
		return error_set(err, ERR_FAILED,
				 "a key is in quotes or has a comment after it: remove those");
	if (id && secret)
		return set_static_keys(id, secret, json_get_text(section, "aws_session_token"),
				       keys);
	if (!id && !secret)
		return 0;
	return error_set(err, ERR_FAILED, "the profile has no %s",
			 id ? "aws_secret_access_key" : "aws_access_key_id");
}

static int run_credential_process(const char *command, struct aws_keys *keys, struct error *err)
{
	struct buf output = {0};
	json_t *json = NULL;
	int rc = -1;

	if (!command)
		return 0;
	if (command_capture_output(command, &(struct list){0}, PROCESS_TIMEOUT, &output, err) ==
		    0 &&
	    (json = json_parse(output.data, output.length, err)))
		rc = json_get_int(json, "Version", 0) == 1
			     ? aws_keys_from_json(json, keys, err)
			     : error_set(err, ERR_FAILED, "the output lacks \"Version\": 1");
	json_decref(json);
	buf_release(&output);
	return rc < 0 ? error_wrap(err, "credential_process") : rc;
}

/* All that a profile can do by itself, which is everything but a role with a source. */
static int get_direct_keys(const struct aws_settings *settings, const char *name,
			   const json_t *profile, struct aws_keys *keys, struct error *err)
{
	int rc = 0;

	if (json_get_member(profile, "web_identity_token_file"))
		return aws_assume_web_role(settings, profile, keys, err);
	if (json_get_member(profile, "sso_account_id") || json_get_member(profile, "sso_role_name"))
		return aws_keys_from_sso(settings, profile, keys, err);
	if ((rc = read_section_keys(json_object_get(settings->credentials, name), keys, err)) ||
	    (rc = run_credential_process(json_get_text(profile, "credential_process"), keys,
					 err)) ||
	    (rc = read_section_keys(profile, keys, err)) ||
	    !json_get_member(profile, "login_session"))
		return rc;
	error_set(err, ERR_FAILED, "login_session is not supported");
	return error_add_hint(err,
			      "use a second profile with: credential_process = aws configure "
			      "export-credentials --profile %s --format process",
			      name);
}

static bool has_source(const json_t *profile)
{
	return json_get_member(profile, "role_arn") &&
	       !json_get_member(profile, "web_identity_token_file");
}

static int get_credential_source_keys(const struct aws_settings *settings, const char *source,
				      struct aws_keys *keys, struct error *err)
{
	if (strcasecmp(source, "Environment") == 0)
		return read_environment_keys(keys, err);
	if (strcasecmp(source, "EcsContainer") == 0)
		return aws_keys_from_container(keys, err);
	if (strcasecmp(source, "Ec2InstanceMetadata") == 0)
		return aws_keys_from_instance(settings, keys, err);
	return error_set(
		err, ERR_FAILED,
		"credential_source takes Environment, EcsContainer or Ec2InstanceMetadata");
}

/* Adds the source profiles of the last of `roles`, until one has keys. */
static int find_first_keys(const struct aws_settings *settings, json_t *roles,
			   struct aws_keys *keys, struct error *err)
{
	for (size_t i = 0; i < MAX_ROLE_CHAIN_LENGTH; i++) {
		const json_t *role = json_array_get(roles, i);
		const char *name = json_get_text(role, "source_profile");
		const char *source = json_get_text(role, "credential_source");

		if (json_get_member(role, "mfa_serial")) {
			error_set(err, ERR_FAILED,
				  "mfa_serial needs a prompt, which a pipe cannot give");
			return error_add_hint(err, "run: eval \"$(aws configure export-credentials "
						   "--format env)\"");
		}
		if (!name == !source)
			return error_set(
				err, ERR_FAILED,
				"role_arn needs either source_profile or credential_source");
		if (source)
			return get_credential_source_keys(settings, source, keys, err);
		json_t *profile = aws_get_profile(settings, name);
		if (!profile)
			return error_set(err, ERR_FAILED, "source_profile '%s' does not exist",
					 name);
		/* Keys come first here, so that a profile can be its own source. */
		int rc = read_section_keys(profile, keys, err);
		if (rc == 0 && has_source(profile)) {
			json_array_append_new(roles, profile);
			continue;
		}
		if (rc == 0)
			rc = get_direct_keys(settings, name, profile, keys, err);
		json_decref(profile);
		return rc;
	}
	return error_set(err, ERR_FAILED,
			 "source_profile forms a cycle, or a chain of more than %d roles",
			 MAX_ROLE_CHAIN_LENGTH);
}

static int assume_role_chain(const struct aws_settings *settings, struct aws_keys *keys,
			     struct error *err)
{
	json_t *roles = json_pack("[O]", settings->profile);
	int rc = find_first_keys(settings, roles, keys, err);

	if (rc == 0)
		rc = error_set(err, ERR_FAILED, "the source of role_arn has no credentials");
	for (size_t i = json_array_size(roles); rc > 0 && i-- > 0;) {
		struct aws_keys source = *keys;

		*keys = (struct aws_keys){0};
		rc = aws_assume_role(settings, json_array_get(roles, i), &source, keys, err);
		aws_keys_release(&source);
	}
	json_decref(roles);
	return rc;
}

static int assume_environment_web_role(const struct aws_settings *settings, struct aws_keys *keys,
				       struct error *err)
{
	const char *path = env_get_text("AWS_WEB_IDENTITY_TOKEN_FILE");

	if (!path)
		return 0;
	json_t *role = json_pack(
		"{ss ss* ss*}", "web_identity_token_file", path, "role_arn",
		env_get_text_or("AWS_ROLE_ARN", json_get_text(settings->profile, "role_arn")),
		"role_session_name", env_get_text("AWS_ROLE_SESSION_NAME"));
	int rc = aws_assume_web_role(settings, role, keys, err);
	json_decref(role);
	return rc;
}

static int get_profile_keys(const struct aws_settings *settings, struct aws_keys *keys,
			    struct error *err)
{
	int rc = has_source(settings->profile) ? assume_role_chain(settings, keys, err)
					       : get_direct_keys(settings, settings->profile_name,
								 settings->profile, keys, err);

	return rc < 0 ? error_wrap(err, "profile '%s'", settings->profile_name) : rc;
}

static int search_providers(const struct aws_settings *settings, struct aws_keys *keys,
			    const char **source, struct error *err)
{
	int rc;

	*source = "AWS_ACCESS_KEY_ID";
	if ((rc = read_environment_keys(keys, err)))
		return rc;
	*source = "AWS_WEB_IDENTITY_TOKEN_FILE";
	if (!has_source(settings->profile) &&
	    (rc = assume_environment_web_role(settings, keys, err)))
		return rc;
	*source = "the profile";
	if ((rc = get_profile_keys(settings, keys, err)))
		return rc;
	*source = "the container's role";
	if ((rc = aws_keys_from_container(keys, err)))
		return rc;
	*source = "the instance's role";
	return aws_keys_from_instance(settings, keys, err);
}

int aws_find_keys(const struct aws_settings *settings, struct aws_keys *keys, struct error *err)
{
	const char *source;
	int rc = search_providers(settings, keys, &source, err);

	if (rc > 0) {
		log_verbose("AWS credentials come from %s", source);
		return 0;
	}
	if (rc < 0) {
		/* Callers would attribute these kinds to the object or the stream. */
		if (err->kind == ERR_NOT_FOUND || err->kind == ERR_TRUNCATED)
			err->kind = ERR_FAILED;
		return error_wrap(err, "cannot get AWS credentials");
	}
	error_set(err, ERR_FAILED, "found no AWS credentials");
	error_add_hint(err, "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
	return error_add_hint(
		err, "on EC2, attach a role; a container there needs a metadata hop limit of 2");
}
