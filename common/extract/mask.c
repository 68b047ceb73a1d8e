#include "extract/mask.h"

#include "base/encode.h"
#include "base/memory.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>

/* A shorter key can be guessed, and with it every phone number or birthday behind the tokens. */
#define MIN_KEY_LENGTH 16

struct masker {
	EVP_MAC *algorithm;
	EVP_MAC_CTX *context;
};

struct masker *masker_new(struct error *err)
{
	const char *key = getenv(MASK_KEY_VARIABLE);
	size_t length = key ? strlen(key) : 0;
	OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char[]){"SHA256"}, 6),
			       OSSL_PARAM_END};

	/* A key that was read from a file gives the same tokens with or without its line end. */
	while (length > 0 && (key[length - 1] == '\n' || key[length - 1] == '\r'))
		length--;
	if (length < MIN_KEY_LENGTH) {
		error_set(err, ERR_USAGE,
			  "--mask COL=hmac needs a key of %d bytes or more in " MASK_KEY_VARIABLE,
			  MIN_KEY_LENGTH);
		error_add_hint(
			err,
			"make one with 'openssl rand -hex 32', and keep it: another key gives other tokens");
		return NULL;
	}
	struct masker *m = xcalloc(1, sizeof(*m));
	m->algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
	m->context = m->algorithm ? EVP_MAC_CTX_new(m->algorithm) : NULL;
	if (m->context && EVP_MAC_init(m->context, (const unsigned char *)key, length, digest))
		return m;
	masker_free(m);
	error_set(err, ERR_FAILED, "this machine's OpenSSL does not offer HMAC-SHA-256");
	return NULL;
}

struct masker *masker_copy(const struct masker *m)
{
	struct masker *copy = m ? xcalloc(1, sizeof(*copy)) : NULL;

	if (copy)
		copy->context = require_allocation(EVP_MAC_CTX_dup(m->context));
	return copy;
}

void masker_add_token(struct masker *m, struct buf *out, const char *text, size_t length)
{
	unsigned char token[SHA256_DIGEST_LENGTH];
	bool done = EVP_MAC_init(m->context, NULL, 0, NULL) &&
		    EVP_MAC_update(m->context, (const unsigned char *)text, length) &&
		    EVP_MAC_final(m->context, token, NULL, sizeof(token));

	/* Once it has been set up, only a lack of memory makes it fail. */
	buf_advance_to(out, put_hex(buf_reserve(out, 2 * sizeof(token)),
				    require_allocation(done ? token : NULL), sizeof(token)));
}

void masker_free(struct masker *m)
{
	if (!m)
		return;
	EVP_MAC_CTX_free(m->context);
	EVP_MAC_free(m->algorithm);
	free(m);
}
