#include "http/url.h"

#include "base/memory.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdbool.h>

static void add_encoded(struct buf *out, const char *text, const char *kept)
{
	for (const unsigned char *p = (const unsigned char *)text; *p; p++) {
		if ((*p < 0x80 && isalnum(*p)) || strchr(kept, *p))
			buf_add_char(out, (char)*p);
		else
			buf_printf(out, "%%%02X", *p);
	}
}

void url_add_escaped(struct buf *url, const char *text)
{
	add_encoded(url, text, "-_.~");
}

void url_add_path(struct buf *url, const char *path)
{
	add_encoded(url, path, "-_.~/");
}

static void add_pair(struct buf *out, const char *separator, const char *name, const char *value)
{
	if (!value)
		return;
	buf_printf(out, "%s%s=", separator, name);
	url_add_escaped(out, value);
}

void url_add_query(struct buf *url, const char *name, const char *value)
{
	add_pair(url, strchr(buf_get_text(url), '?') ? "&" : "?", name, value);
}

void form_add(struct buf *form, const char *name, const char *value)
{
	add_pair(form, form->length ? "&" : "", name, value);
}

void form_decode(char *text)
{
	char *to = text;

	for (const char *p = text; *p; p++) {
		if (*p == '%' && isxdigit((unsigned char)p[1]) && isxdigit((unsigned char)p[2])) {
			*to++ = (char)strtol((char[]){p[1], p[2], '\0'}, NULL, 16);
			p += 2;
		} else {
			*to++ = (char)(*p == '+' ? ' ' : *p);
		}
	}
	*to = '\0';
}

/* By libcurl's own parser, so that the host which we sign or vet is the one that it reaches. */
static CURLU *parse_url(const char *url)
{
	CURLU *parsed = require_allocation(curl_url());
	bool is_http = !strncasecmp(url, "http://", 7) || !strncasecmp(url, "https://", 8);

	if (is_http && curl_url_set(parsed, CURLUPART_URL, url, CURLU_PATH_AS_IS) == CURLUE_OK)
		return parsed;
	curl_url_cleanup(parsed);
	return NULL;
}

static void add_part(struct buf *out, const char *before, CURLU *parsed, CURLUPart part)
{
	char *text;

	if (curl_url_get(parsed, part, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK)
		return;
	buf_printf(out, "%s%s", before, text);
	curl_free(text);
}

char *url_get_host(const char *url)
{
	CURLU *parsed = parse_url(url);
	struct buf host = {0};

	if (!parsed)
		return NULL;
	add_part(&host, "", parsed, CURLUPART_HOST);
	add_part(&host, ":", parsed, CURLUPART_PORT);
	curl_url_cleanup(parsed);
	return buf_detach(&host);
}

char *url_redact(const char *url)
{
	CURLU *parsed = parse_url(url);
	struct buf shown = {0};

	if (!parsed)
		return xstrdup("an invalid URL");
	add_part(&shown, "", parsed, CURLUPART_SCHEME);
	add_part(&shown, "://", parsed, CURLUPART_HOST);
	add_part(&shown, ":", parsed, CURLUPART_PORT);
	add_part(&shown, "", parsed, CURLUPART_PATH);
	curl_url_cleanup(parsed);
	return buf_detach(&shown);
}

char *url_normalize_endpoint(const char *url, const char *setting, struct error *err)
{
	char *host = strpbrk(url, "?#") ? NULL : url_get_host(url);
	size_t length = strlen(url);

	if (!host) {
		error_set(err, ERR_USAGE, "%s is not a URL like https://HOST or http://HOST:PORT",
			  setting);
		return NULL;
	}
	free(host);
	while (url[length - 1] == '/')
		length--;
	return xstrndup(url, length);
}
