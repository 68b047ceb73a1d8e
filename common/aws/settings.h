/* What the AWS_ variables and the files in ~/.aws say, apart from credentials. */
#pragma once
#include "base/json.h"

/* Starts as {0}. */
struct aws_settings {
	json_t *config, *credentials; /* the two files, as base/ini.h reads them */
	const char *profile_name;
	json_t *profile;     /* NULL if there is no default profile */
	const char *region;  /* us-east-1 if none is set */
	bool has_region;     /* whether one is set */
	const char *ca_file; /* or NULL */
};

MUST_CHECK int aws_settings_read(struct aws_settings *settings, struct error *err);
void aws_settings_release(struct aws_settings *settings);
/* A profile's settings from both files together, to decref, or NULL if neither has it. */
json_t *aws_get_profile(const struct aws_settings *settings, const char *name);
/* The config file's [KIND NAME], or NULL. `name` may be NULL. */
json_t *aws_get_config_section(const struct aws_settings *settings, const char *kind,
			       const char *name);
/* The endpoint that the user set for "s3", "sts" and so on, or NULL. */
const char *aws_get_endpoint_override(const struct aws_settings *settings, const char *service);
/* That, or else https://HOST.REGION.amazonaws.com or its like; without a final slash, to free. */
char *aws_get_endpoint(const struct aws_settings *settings, const char *service, const char *host,
		       const char *region, struct error *err);
/* The origin of the EC2 instance metadata service, to free, or NULL. Makes no request. */
char *aws_get_metadata_endpoint(const struct aws_settings *settings, struct error *err);
/* A setting indented under "s3 =" in the profile, or NULL. */
const char *aws_get_s3_setting(const struct aws_settings *settings, const char *name);
/* Whether `text` is fit to stand in a host's name. */
bool aws_is_region(const char *text);
