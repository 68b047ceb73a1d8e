/* One HTTP exchange. Each thread keeps its own connections alive, nothing waits for ever, and
 * redirects are replies like any other. Messages and --verbose lines show neither headers nor the
 * query or password of a URL, which is where secrets travel. */
#pragma once
#include "base/buf.h"
#include "base/list.h"
#include "http/body.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Borrows all that it points to, and can be sent any number of times. */
struct http_request {
	const char *method; /* NULL means GET */
	const char *url;
	struct list headers; /* "Name: value" */
	struct http_body body;
	http_sink *sink; /* if set, receives the body of a 2xx reply */
	void *sink_context;
	size_t reply_limit;    /* for a body that goes to memory; 0 means 64 MiB */
	int64_t timeout;       /* for the exchange; with 0, only the idle timeout applies */
	unsigned max_attempts; /* http_call()'s maximum attempts; 0 for no limit but time */
	bool no_proxy;
	bool accepts_gzip; /* not for an object: one stored as gzip would arrive unpacked */
	const char *ca_file;
	/* Another thread may set this to end the request, which then fails with ERR_FAILED. */
	const atomic_bool *cancel;
};

/* Starts as {0}. Each send replaces what it held. */
struct http_reply {
	int status; /* 0 if no complete reply came */
	struct list headers;
	struct buf body;
	uint64_t sink_byte_count; /* bytes given to the sink */
};

/* Returns 0 once a complete reply has come, whatever its status. A transient network error is
 * ERR_RETRY, and the server may or may not have acted. libcurl itself sends a request again if a
 * kept-alive connection turns out to be dead, so even one call may reach the server twice. */
MUST_CHECK int http_send(const struct http_request *request, struct http_reply *reply,
			 struct error *err);
/* The value of a reply's header, whatever the case of its name, or NULL. */
const char *http_get_header(const struct http_reply *reply, const char *name);
void http_reply_release(struct http_reply *reply);

static inline bool http_is_success(const struct http_reply *reply)
{
	return reply->status >= 200 && reply->status < 300;
}

/* Adds "Name: value" to `headers`, which the caller frees with list_release(). */
PRINTF_LIKE(2, 3) void http_add_header(struct list *headers, const char *format, ...);
