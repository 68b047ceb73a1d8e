/* Signature Version 4. libcurl's own signs paths and queries wrongly in the versions in use. */
#pragma once
#include "aws/keys.h"
#include "base/digest.h"
#include "http/http.h"

struct sigv4 {
	const struct aws_keys *keys;
	const char *service, *region;
	const char *payload_hash;
	int64_t time;
};

/* Adds Host, X-Amz-Date, any token and Authorization, and signs every header. The URL must be
 * encoded as http/url.h does it. */
MUST_CHECK int sigv4_sign(const struct sigv4 *signing, struct http_request *request,
			  struct error *err);
