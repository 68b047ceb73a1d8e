#include "gcp/jwt.h"

#include "base/encode.h"
#include "base/memory.h"

#include <openssl/evp.h>
#include <openssl/pem.h>

static void add_base64url(struct buf *out, const void *data, size_t length)
{
	char *start = buf_reserve(out, BASE64_LENGTH(length));
	char *end = put_base64(start, data, length);

	while (end > start && end[-1] == '=')
		end--;
	for (char *p = start; p < end; p++) {
		if (*p == '+')
			*p = '-';
		else if (*p == '/')
			*p = '_';
	}
	buf_advance_to(out, end);
}

static void add_segment(struct buf *out, const json_t *value)
{
	struct buf text = {0};

	buf_add_json(&text, value);
	add_base64url(out, text.data, text.length);
	buf_release(&text);
}

static bool add_signature(struct buf *jwt, EVP_PKEY *key)
{
	EVP_MD_CTX *context = require_allocation(EVP_MD_CTX_new());
	size_t length = (size_t)EVP_PKEY_size(key);
	unsigned char *signature = xmalloc(length);
	bool is_signed = EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
			 EVP_DigestSign(context, signature, &length, (unsigned char *)jwt->data,
					jwt->length) == 1;

	if (is_signed) {
		buf_add_char(jwt, '.');
		add_base64url(jwt, signature, length);
	}
	free(signature);
	EVP_MD_CTX_free(context);
	return is_signed;
}

char *jwt_sign(const json_t *claims, const char *pem, const char *key_id, struct error *err)
{
	BIO *source = require_allocation(BIO_new_mem_buf(pem, -1));
	/* Given a passphrase, OpenSSL does not prompt for one. */
	EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, (char[]){""});
	json_t *header = json_pack("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid", key_id);
	struct buf jwt = {0};

	add_segment(&jwt, header);
	buf_add_char(&jwt, '.');
	add_segment(&jwt, claims);
	bool is_signed = key && EVP_PKEY_base_id(key) == EVP_PKEY_RSA && add_signature(&jwt, key);
	json_decref(header);
	EVP_PKEY_free(key);
	BIO_free(source);
	if (is_signed)
		return buf_detach(&jwt);
	buf_release(&jwt);
	error_set(err, ERR_FAILED, "private_key is not an RSA key in PEM form");
	error_add_hint(err,
		       "use the key file as Google wrote it; pasting often damages its \\n marks");
	return NULL;
}
