#include "aws/sigv4.h"

#include "base/calendar.h"
#include "base/encode.h"
#include "base/memory.h"
#include "http/url.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_LENGTH 8

/* Pairs are kept as "name\tvalue": a tab sorts before any name's next letter, so that "a" comes
 * before "a-b". */
static void add_sorted_pairs(struct buf *out, struct list *pairs, char equals, const char *between)
{
	list_sort(pairs);
	for (size_t i = 0; i < pairs->count; i++) {
		const char *pair = pairs->items[i];
		int name = (int)strcspn(pair, "\t");

		buf_printf(out, "%s%.*s%c%s", i ? between : "", name, pair, equals,
			   pair + name + (pair[name] != '\0'));
	}
}

static void add_query(struct buf *out, const char *query)
{
	char *copy = xstrdup(query);
	struct list pairs = {0};

	for (char *pair, *rest = copy; (pair = strtok_r(rest, "&", &rest));) {
		char *equals = strchr(pair, '=');

		if (equals)
			*equals = '\t';
		list_append(&pairs, pair);
	}
	add_sorted_pairs(out, &pairs, '=', "&");
	list_release(&pairs);
	free(copy);
}

static void add_path_and_query(struct buf *out, const char *url, const char *service)
{
	const char *host = strstr(url, "://") + strlen("://");
	const char *start = host + strcspn(host, "/?"), *query = strchrnul(start, '?');
	char *path = start < query ? xstrndup(start, (size_t)(query - start)) : xstrdup("/");

	/* Every service but S3 encodes the path once more. */
	if (strcmp(service, "s3") == 0)
		buf_add_text(out, path);
	else
		url_add_path(out, path);
	buf_add_char(out, '\n');
	add_query(out, query + (*query == '?'));
	free(path);
}

static void append_header_pair(struct list *pairs, const char *header)
{
	struct buf pair = {0};
	const char *p = header, *separator = "";

	for (; *p && *p != ':'; p++)
		buf_add_char(&pair, (char)tolower((unsigned char)*p));
	buf_add_char(&pair, '\t');
	for (p += *p == ':'; *(p += strspn(p, " \t")); separator = " ") {
		size_t word = strcspn(p, " \t");

		buf_printf(&pair, "%s%.*s", separator, (int)word, p);
		p += word;
	}
	list_append(pairs, buf_get_text(&pair));
	buf_release(&pair);
}

static void hash_request(const struct sigv4 *signing, const struct http_request *request,
			 struct buf *names, char hash[SHA256_HEX_BUFFER_SIZE])
{
	struct buf canonical = {0};
	struct list pairs = {0};

	buf_printf(&canonical, "%s\n", request->method ? request->method : "GET");
	add_path_and_query(&canonical, request->url, signing->service);
	buf_add_char(&canonical, '\n');
	for (size_t i = 0; i < request->headers.count; i++)
		append_header_pair(&pairs, request->headers.items[i]);
	add_sorted_pairs(&canonical, &pairs, ':', "\n");
	for (size_t i = 0; i < pairs.count; i++)
		buf_printf(names, "%s%.*s", i ? ";" : "", (int)strcspn(pairs.items[i], "\t"),
			   pairs.items[i]);
	buf_printf(&canonical, "\n\n%s\n%s", buf_get_text(names), signing->payload_hash);
	compute_sha256_hex(hash, canonical.data, canonical.length);
	list_release(&pairs);
	buf_release(&canonical);
}

/* Each part of the scope, and then the text, is signed with the result of the step before. */
static void compute_signature(const char *secret, const char *scope, const char *text,
			      char signature[SHA256_HEX_BUFFER_SIZE])
{
	struct buf key = {0};
	unsigned char mac[SHA256_SIZE];

	buf_printf(&key, "AWS4%s", secret);
	for (const char *part = scope; *part;) {
		size_t length = strcspn(part, "/");

		HMAC(EVP_sha256(), key.data, (int)key.length, (const unsigned char *)part, length,
		     mac, NULL);
		key.length = 0;
		buf_add(&key, mac, sizeof(mac));
		part += length + (part[length] == '/');
	}
	HMAC(EVP_sha256(), key.data, (int)key.length, (const unsigned char *)text, strlen(text),
	     mac, NULL);
	*put_hex(signature, mac, sizeof(mac)) = '\0';
	buf_release(&key);
}

int sigv4_sign(const struct sigv4 *signing, struct http_request *request, struct error *err)
{
	char *host = url_get_host(request->url);
	char stamp[TIME_BUFFER_SIZE], hash[SHA256_HEX_BUFFER_SIZE],
		signature[SHA256_HEX_BUFFER_SIZE];
	time_t seconds = signing->time / SECOND;
	struct buf names = {0};
	struct tm utc;

	if (!host)
		return error_set(err, ERR_FAILED, "the address is not an http or https URL");
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &utc));
	http_add_header(&request->headers, "host: %s", host);
	http_add_header(&request->headers, "x-amz-date: %s", stamp);
	if (signing->keys->token)
		http_add_header(&request->headers, "x-amz-security-token: %s",
				signing->keys->token);
	hash_request(signing, request, &names, hash);

	char *scope = xasprintf("%.*s/%s/%s/aws4_request", DATE_LENGTH, stamp, signing->region,
				signing->service);
	char *text = xasprintf(ALGORITHM "\n%s\n%s\n%s", stamp, scope, hash);
	compute_signature(signing->keys->secret, scope, text, signature);
	http_add_header(&request->headers,
			"Authorization: " ALGORITHM
			" Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			signing->keys->id, scope, buf_get_text(&names), signature);
	free(text);
	free(scope);
	free(host);
	buf_release(&names);
	return 0;
}
