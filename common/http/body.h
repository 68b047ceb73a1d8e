/* What a request sends, from memory or from a temporary file, and its digests. */
#pragma once
#include "base/digest.h"
#include "base/encode.h"
#include "base/spool.h"

#define MD5_SIZE 16
#define MD5_BASE64_BUFFER_SIZE (BASE64_LENGTH(MD5_SIZE) + 1)

/* `length` bytes from `offset`, of `spool` if that is set and else of `data`. */
struct http_body {
	const void *data;
	const struct spool *spool;
	uint64_t offset, length;
};

/* Receives one block of a body or of a download. Returns -1 to stop it. */
typedef int http_sink(void *context, const char *data, size_t length, struct error *err);

/* Copies `size` bytes of a body, from `at` bytes past its start. */
MUST_CHECK int http_body_read(const struct http_body *body, uint64_t at, void *to, size_t size,
			      struct error *err);
/* Passes the entire body to `sink`, block by block. */
MUST_CHECK int http_body_visit(const struct http_body *body, http_sink *sink, void *context,
			       struct error *err);
MUST_CHECK int http_body_compute_sha256(const struct http_body *body,
					char hex[SHA256_HEX_BUFFER_SIZE], struct error *err);
/* Fails where libcrypto is in FIPS mode. */
MUST_CHECK int http_body_compute_md5(const struct http_body *body,
				     char base64[MD5_BASE64_BUFFER_SIZE], struct error *err);
