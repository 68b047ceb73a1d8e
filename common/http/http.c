#include "http/http.h"

#include "base/calendar.h"
#include "base/env.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "cli/log.h"
#include "http/url.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>

#define AGENT "diffsync/" DIFFSYNC_VERSION
#define DEFAULT_IDLE_TIMEOUT (2 * MINUTE)
#define CONNECT_SECONDS 20L
#define KEEPALIVE_SECONDS 30L
#define DEFAULT_REPLY_LIMIT (64 * MIB)
#define TRANSFER_BUFFER (256 * KIB)

struct http_exchange {
	const struct http_request *request;
	struct http_reply *reply;
	CURL *curl;
	uint64_t sent;
	curl_off_t transferred;
	int64_t transferred_at, idle_timeout;
	bool failed; /* a callback has set `err` */
	struct error *err;
	char detail[CURL_ERROR_SIZE];
};

static pthread_key_t handle_key;

static void start_curl(void)
{
	if (curl_global_init(CURL_GLOBAL_DEFAULT) ||
	    pthread_key_create(&handle_key, curl_easy_cleanup))
		abort();
}

/* A handle owns its connections, and keeps them across a reset. */
static CURL *get_thread_handle(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_curl);
	CURL *curl = pthread_getspecific(handle_key);
	if (!curl) {
		curl = require_allocation(curl_easy_init());
		pthread_setspecific(handle_key, curl);
	}
	return curl;
}

void http_add_header(struct list *headers, const char *format, ...)
{
	struct buf line = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&line, format, args);
	va_end(args);
	list_append(headers, buf_get_text(&line));
	buf_release(&line);
}

const char *http_get_header(const struct http_reply *reply, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < reply->headers.count; i++) {
		const char *line = reply->headers.items[i];

		if (strncasecmp(line, name, length) == 0 && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	}
	return NULL;
}

void http_reply_release(struct http_reply *reply)
{
	list_release(&reply->headers);
	buf_release(&reply->body);
	*reply = (struct http_reply){0};
}

static size_t read_request_body(char *to, size_t size, size_t count, void *exchange)
{
	struct http_exchange *x = exchange;
	uint64_t left = x->request->body.length - x->sent;
	size_t length = left < size * count ? (size_t)left : size * count;

	if (http_body_read(&x->request->body, x->sent, to, length, x->err) < 0) {
		x->failed = true;
		return CURL_READFUNC_ABORT;
	}
	x->sent += length;
	return length;
}

static int rewind_body(void *exchange, curl_off_t offset, int origin)
{
	struct http_exchange *x = exchange;

	if (origin != SEEK_SET)
		return CURL_SEEKFUNC_CANTSEEK;
	x->sent = (uint64_t)offset;
	return CURL_SEEKFUNC_OK;
}

static size_t receive_header(char *line, size_t size, size_t count, void *exchange)
{
	struct http_exchange *x = exchange;
	size_t length = size * count;

	while (length > 0 && strchr(" \t\r\n", line[length - 1]))
		length--;
	/* What came before was a proxy's reply, or an interim one. */
	if (length >= 5 && memcmp(line, "HTTP/", 5) == 0)
		list_release(&x->reply->headers);
	else if (length > 0)
		http_add_header(&x->reply->headers, "%.*s", (int)length, line);
	return size * count;
}

static int get_response_status(CURL *curl)
{
	long status = 0;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return (int)status;
}

static int store_body_bytes(struct http_exchange *x, const char *data, size_t length)
{
	const struct http_request *request = x->request;
	bool succeeded = get_response_status(x->curl) / 100 == 2;
	size_t limit =
		succeeded && request->reply_limit ? request->reply_limit : DEFAULT_REPLY_LIMIT;

	if (succeeded && request->sink) {
		x->reply->sink_byte_count += length;
		int rc = request->sink(request->sink_context, data, length, x->err);
		x->transferred_at = time_get_monotonic(); /* a slow reader is not an idle server */
		return rc;
	}
	if (length > limit - x->reply->body.length)
		return error_set(x->err, ERR_FAILED, "the reply is longer than %zu bytes", limit);
	buf_add(&x->reply->body, data, length);
	return 0;
}

static size_t receive_body(char *data, size_t size, size_t count, void *exchange)
{
	struct http_exchange *x = exchange;

	if (store_body_bytes(x, data, size * count) == 0)
		return size * count;
	x->failed = true;
	return 0;
}

static int check_cancellation(const struct http_request *request, struct error *err)
{
	if (interrupt_check(err) < 0)
		return -1;
	if (request->cancel && *request->cancel)
		return error_set(err, ERR_FAILED, "the request was cancelled");
	return 0;
}

/* libcurl calls this at least once a second. */
static int check_progress(void *exchange, curl_off_t to_receive, curl_off_t received,
			  curl_off_t to_send, curl_off_t sent)
{
	struct http_exchange *x = exchange;
	int64_t now = time_get_monotonic();

	(void)to_receive;
	(void)to_send;
	if (received + sent != x->transferred) {
		x->transferred = received + sent;
		x->transferred_at = now;
	}
	if (!x->failed && check_cancellation(x->request, x->err) < 0)
		x->failed = true;
	return x->failed || now - x->transferred_at > x->idle_timeout;
}

static void set_connection_options(struct http_exchange *x)
{
	const struct http_request *request = x->request;
	CURL *curl = x->curl;

	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
	/* Google compresses only for an agent that has "gzip" in its name. */
	curl_easy_setopt(curl, CURLOPT_USERAGENT, request->accepts_gzip ? AGENT " (gzip)" : AGENT);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, request->accepts_gzip ? "gzip" : NULL);
	/* Each thread has its own connection, so HTTP/2 would add only its flow control. */
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(request->timeout / MILLISECOND));
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, x->detail);
	if (request->no_proxy)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	const char *ca_file = request->ca_file ? request->ca_file : env_get_text("SSL_CERT_FILE");
	if (ca_file)
		curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
}

static void set_transfer_options(struct http_exchange *x, const char *method)
{
	CURL *curl = x->curl;

	if (strcmp(method, "HEAD") == 0) {
		curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
	} else if (x->request->body.length || method[0] == 'P') {
		/* POST, PUT and PATCH state their length even if it is 0. */
		curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
				 (curl_off_t)x->request->body.length);
		curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER);
	}
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_request_body);
	curl_easy_setopt(curl, CURLOPT_READDATA, x);
	curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
	curl_easy_setopt(curl, CURLOPT_SEEKDATA, x);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, x);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_progress);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, x);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static int describe_failure(const struct http_exchange *x, CURLcode code, const char *host)
{
	const char *cause = *x->detail ? x->detail : curl_easy_strerror(code);

	switch (code) {
	case CURLE_ABORTED_BY_CALLBACK:
		return error_set(x->err, ERR_RETRY, "%s was silent for %g s", host,
				 (double)x->idle_timeout / SECOND);
	case CURLE_COULDNT_RESOLVE_PROXY:
	case CURLE_COULDNT_RESOLVE_HOST:
	case CURLE_COULDNT_CONNECT:
	case CURLE_SSL_CONNECT_ERROR:
		error_set(x->err, ERR_RETRY, "cannot reach %s: %s", host, cause);
		return error_add_hint(x->err, "check the address, the network and any https_proxy");
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_GOT_NOTHING:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
	case CURLE_PARTIAL_FILE:
	case CURLE_BAD_CONTENT_ENCODING:
		return error_set(x->err, ERR_RETRY, "no complete reply from %s: %s", host, cause);
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		error_set(x->err, ERR_FAILED, "cannot trust %s: %s", host, cause);
		return error_add_hint(x->err,
				      "install ca-certificates, or set SSL_CERT_FILE to the "
				      "certificate of your own authority");
	default:
		return error_set(x->err, ERR_FAILED, "the request to %s failed: %s", host, cause);
	}
}

static int check_headers(const struct list *headers, struct error *err)
{
	for (size_t i = 0; i < headers->count; i++) {
		const char *line = headers->items[i];

		if (strpbrk(line, "\r\n"))
			return error_set(err, ERR_FAILED,
					 "the value for the header %.*s holds a line break",
					 (int)strcspn(line, ":"), line);
	}
	return 0;
}

static int perform_request(struct http_exchange *x, const char *host)
{
	const struct http_request *request = x->request;
	const char *method = request->method ? request->method : "GET";
	/* Waiting for "100 Continue" would cost every upload a round trip. */
	struct curl_slist *headers = require_allocation(curl_slist_append(NULL, "Expect:"));
	int64_t started = time_get_monotonic();

	for (size_t i = 0; i < request->headers.count; i++)
		headers = require_allocation(curl_slist_append(headers, request->headers.items[i]));
	curl_easy_setopt(x->curl, CURLOPT_HTTPHEADER, headers);
	set_connection_options(x);
	set_transfer_options(x, method);
	x->transferred_at = started;
	CURLcode code = curl_easy_perform(x->curl);
	x->reply->status = code == CURLE_OK ? get_response_status(x->curl) : 0;
	curl_easy_reset(x->curl);
	curl_slist_free_all(headers);

	char *shown = url_redact(request->url);
	log_verbose("%s %s: %d in %lld ms", method, shown, x->reply->status,
		    (long long)((time_get_monotonic() - started) / MILLISECOND));
	free(shown);
	if (code == CURLE_OK)
		return 0;
	return x->failed ? -1 : describe_failure(x, code, host);
}

int http_send(const struct http_request *request, struct http_reply *reply, struct error *err)
{
	struct http_exchange x = {
		.request = request,
		.reply = reply,
		.curl = get_thread_handle(),
		.idle_timeout = DEFAULT_IDLE_TIMEOUT,
		.err = err,
	};

	http_reply_release(reply);
	if (env_get_duration("DIFFSYNC_HTTP_TIMEOUT", &x.idle_timeout, err) < 0 ||
	    check_cancellation(request, err) < 0 || check_headers(&request->headers, err) < 0)
		return -1;
	if (x.idle_timeout == 0)
		return error_set(err, ERR_USAGE, "DIFFSYNC_HTTP_TIMEOUT must be more than 0");
	char *host = url_get_host(request->url);
	if (!host)
		return error_set(err, ERR_FAILED, "the address is not an http or https URL");
	int rc = perform_request(&x, host);
	free(host);
	return rc;
}
