/* The settings files of the AWS and gcloud command lines. */
#pragma once
#include "base/json.h"

/* Returns {section: {name: value}}, with names in lower case and runs of whitespace in a section's
 * name as one space. A setting indented under "s3 =" is named "s3.setting". A message gives the
 * line's number and never its text. Returns NULL on failure. */
json_t *ini_parse(const char *text, size_t length, struct error *err);
/* The same for a file. One that does not exist, or a NULL path, has no sections. */
json_t *ini_read(const char *path, struct error *err);
