#include "http/body.h"

#include "base/memory.h"

#include <openssl/evp.h>

int http_body_read(const struct http_body *body, uint64_t at, void *to, size_t size,
		   struct error *err)
{
	if (body->spool)
		return spool_read(body->spool, body->offset + at, to, size, err);
	if (size)
		memcpy(to, (const char *)body->data + body->offset + at, size);
	return 0;
}

int http_body_visit(const struct http_body *body, http_sink *sink, void *context, struct error *err)
{
	char block[64 * KIB];

	if (!body->spool && body->length)
		return sink(context, (const char *)body->data + body->offset, body->length, err);
	for (uint64_t at = 0; at < body->length; at += sizeof(block)) {
		size_t size = body->length - at < sizeof(block) ? body->length - at : sizeof(block);

		if (http_body_read(body, at, block, size, err) < 0 ||
		    sink(context, block, size, err) < 0)
			return -1;
	}
	return 0;
}

static int update_digest(void *context, const char *data, size_t length, struct error *err)
{
	(void)err;
	EVP_DigestUpdate(context, data, length);
	return 0;
}

static int compute_digest(const struct http_body *body, const EVP_MD *kind, unsigned char *digest,
			  struct error *err)
{
	EVP_MD_CTX *context = require_allocation(EVP_MD_CTX_new());
	int rc = EVP_DigestInit_ex(context, kind, NULL)
			 ? http_body_visit(body, update_digest, context, err)
			 : error_set(err, ERR_FAILED, "this machine's OpenSSL does not allow %s",
				     EVP_MD_name(kind));

	if (rc == 0)
		EVP_DigestFinal_ex(context, digest, NULL);
	EVP_MD_CTX_free(context);
	return rc;
}

int http_body_compute_sha256(const struct http_body *body, char hex[SHA256_HEX_BUFFER_SIZE],
			     struct error *err)
{
	unsigned char digest[SHA256_SIZE];

	if (compute_digest(body, EVP_sha256(), digest, err) < 0)
		return -1;
	*put_hex(hex, digest, sizeof(digest)) = '\0';
	return 0;
}

int http_body_compute_md5(const struct http_body *body, char base64[MD5_BASE64_BUFFER_SIZE],
			  struct error *err)
{
	unsigned char digest[MD5_SIZE];

	if (compute_digest(body, EVP_md5(), digest, err) < 0)
		return -1;
	*put_base64(base64, digest, sizeof(digest)) = '\0';
	return 0;
}
