#include "base/digest.h"

#include "base/encode.h"

#include <openssl/sha.h>

char *compute_sha256_hex(char hex[SHA256_HEX_BUFFER_SIZE], const void *data, size_t length)
{
	unsigned char digest[SHA256_SIZE];

	SHA256(data, length, digest);
	*put_hex(hex, digest, sizeof(digest)) = '\0';
	return hex;
}
