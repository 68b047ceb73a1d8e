#include "aws/settings.h"

#include "base/env.h"
#include "base/ini.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/url.h"

#include <ctype.h>

#define MAX_REGION_LENGTH 63

static json_t *read_file(const char *variable, const char *default_path, struct error *err)
{
	const char *named = env_get_text_or(variable, default_path);
	char *path = strncmp(named, "~/", 2) == 0 ? get_home_path(named + 2) : xstrdup(named);
	json_t *sections = ini_read(path, err);

	free(path);
	return sections;
}

json_t *aws_get_config_section(const struct aws_settings *settings, const char *kind,
			       const char *name)
{
	if (!name)
		return NULL;
	char *unquoted = xasprintf("%s %s", kind, name),
	     *quoted = xasprintf("%s \"%s\"", kind, name);
	json_t *section = json_object_get(settings->config, unquoted);

	if (!section)
		section = json_object_get(settings->config, quoted);
	free(quoted);
	free(unquoted);
	return section;
}

json_t *aws_get_profile(const struct aws_settings *settings, const char *name)
{
	json_t *configured = aws_get_config_section(settings, "profile", name);
	json_t *secrets = json_object_get(settings->credentials, name);

	if (!configured && strcmp(name, "default") == 0)
		configured = json_object_get(settings->config, name);
	if (!configured && !secrets)
		return NULL;
	json_t *profile = json_object();
	json_object_update(profile, configured);
	json_object_update(profile, secrets);
	return profile;
}

int aws_settings_read(struct aws_settings *s, struct error *err)
{
	const char *chosen = env_get_text_or("AWS_PROFILE", env_get_text("AWS_DEFAULT_PROFILE"));

	if (!(s->config = read_file("AWS_CONFIG_FILE", "~/.aws/config", err)) ||
	    !(s->credentials = read_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", err)))
		return -1;
	s->profile_name = chosen ? chosen : "default";
	s->profile = aws_get_profile(s, s->profile_name);
	if (!s->profile && strcmp(s->profile_name, "default") != 0) {
		error_set(err, ERR_FAILED, "there is no AWS profile '%s'", chosen);
		return error_add_hint(err,
				      "AWS_PROFILE needs [profile %s] in ~/.aws/config, or [%s] in "
				      "~/.aws/credentials",
				      chosen, chosen);
	}
	s->ca_file = env_get_text_or("AWS_CA_BUNDLE", json_get_text(s->profile, "ca_bundle"));
	s->region =
		env_get_text_or("AWS_REGION", env_get_text_or("AWS_DEFAULT_REGION",
							      json_get_text(s->profile, "region")));
	s->has_region = s->region && *s->region;
	if (!s->has_region)
		s->region = "us-east-1";
	return 0;
}

void aws_settings_release(struct aws_settings *settings)
{
	json_decref(settings->config);
	json_decref(settings->credentials);
	json_decref(settings->profile);
	*settings = (struct aws_settings){0};
}

static bool is_enabled(const struct aws_settings *settings, const char *variable, const char *name)
{
	return !strcasecmp(env_get_text_or(variable, json_get_text(settings->profile, name) ?: ""),
			   "true");
}

const char *aws_get_endpoint_override(const struct aws_settings *settings, const char *service)
{
	if (is_enabled(settings, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
		       "ignore_configured_endpoint_urls"))
		return NULL;

	char *variable = xasprintf("AWS_ENDPOINT_URL_%s", service);
	char *setting = xasprintf("%s.endpoint_url", service);
	const json_t *services = aws_get_config_section(
		settings, "services", json_get_text(settings->profile, "services"));
	const char *url = json_string_value(json_object_get(services, setting));

	for (char *c = variable; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	if (!url)
		url = json_get_text(settings->profile, "endpoint_url");
	url = env_get_text_or(variable, env_get_text_or("AWS_ENDPOINT_URL", url));
	free(setting);
	free(variable);
	return url;
}

bool aws_is_region(const char *text)
{
	size_t length =
		strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");

	return length > 0 && length <= MAX_REGION_LENGTH && !text[length];
}

const char *aws_get_s3_setting(const struct aws_settings *settings, const char *name)
{
	char *key = xasprintf("s3.%s", name);
	const char *value = json_string_value(json_object_get(settings->profile, key));

	free(key);
	return value;
}

static const struct aws_partition {
	const char *region_prefix, *domain, *dual_stack_domain;
} partitions[] = {
	{"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
	{"eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
	{"", "amazonaws.com", "api.aws"},
};

static bool uses_dual_stack(const struct aws_settings *settings, bool is_s3)
{
	const char *s3_value = aws_get_s3_setting(settings, "use_dualstack_endpoint");

	return (is_s3 && s3_value && strcasecmp(s3_value, "true") == 0) ||
	       is_enabled(settings, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
}

static char *format_default_endpoint(const struct aws_settings *settings, const char *service,
				     const char *host, const char *region)
{
	const struct aws_partition *partition = partitions;
	bool is_s3 = strcmp(service, "s3") == 0;

	while (!text_starts_with(region, partition->region_prefix))
		partition++;
	if (!uses_dual_stack(settings, is_s3))
		return xasprintf("https://%s.%s.%s", host, region, partition->domain);
	if (is_s3)
		return xasprintf("https://%s.dualstack.%s.%s", host, region, partition->domain);
	return xasprintf("https://%s.%s.%s", host, region, partition->dual_stack_domain);
}

char *aws_get_endpoint(const struct aws_settings *settings, const char *service, const char *host,
		       const char *region, struct error *err)
{
	const char *override = aws_get_endpoint_override(settings, service);

	if (!aws_is_region(region)) {
		error_set(err, ERR_FAILED, "'%s' is not the name of an AWS region", region);
		error_add_hint(err,
			       "set AWS_REGION or the profile's region to one such as eu-west-1");
		return NULL;
	}
	if (override)
		return url_normalize_endpoint(override, "AWS_ENDPOINT_URL or endpoint_url", err);
	if (!is_enabled(settings, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"))
		return format_default_endpoint(settings, service, host, region);
	error_set(err, ERR_FAILED, "AWS_USE_FIPS_ENDPOINT or use_fips_endpoint is not supported");
	error_add_hint(err,
		       "name the endpoint of %s in AWS_ENDPOINT_URL_<SERVICE>, or turn that off",
		       service);
	return NULL;
}

char *aws_get_metadata_endpoint(const struct aws_settings *settings, struct error *err)
{
	static const char variable[] = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
	const char *url = env_get_text_or(
		variable, json_get_text(settings->profile, "ec2_metadata_service_endpoint"));
	const char *mode = env_get_text_or(
		"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
		json_get_text(settings->profile, "ec2_metadata_service_endpoint_mode"));

	if (url)
		return url_normalize_endpoint(url, variable, err);
	if (!mode || strcasecmp(mode, "IPv4") == 0)
		return xstrdup("http://169.254.169.254");
	if (strcasecmp(mode, "IPv6") == 0)
		return xstrdup("http://[fd00:ec2::254]");
	error_set(err, ERR_USAGE,
		  "%s_MODE or ec2_metadata_service_endpoint_mode must be IPv4 or IPv6, not '%s'",
		  variable, mode);
	return NULL;
}
