/* The XML replies of S3 and STS as JSON, so that one set of getters reads every reply. */
#pragma once
#include "base/json.h"

/* <A><B>x</B></A> is {"A": {"B": "x"}}; attributes are dropped. Elements named `repeated` (which
 * may be NULL) are collected in an array, even if there is only one. NULL unless the XML is
 * complete. */
json_t *xml_parse(const char *text, size_t length, const char *repeated);
