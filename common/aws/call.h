/* One signed call to an AWS service, retried after transient failures. */
#pragma once
#include "aws/sigv4.h"
#include "base/json.h"

struct aws_call {
	bool has_checksum; /* in a header, so that S3 needs no hash of the body */
	const char *service, *region;
	/* Gives keys for the caller to release; `renew` says that the last ones had expired.
	 * Without it the request is not signed. */
	int (*get_keys)(void *context, bool renew, struct aws_keys *keys, struct error *err);
	void *context;
	bool returns_xml;     /* so a 200 that is anything else is truncated */
	const char *repeated; /* see xml_parse() */
};

/* Starts as {0}. Each call replaces what it held, and fills it after a failure too. */
struct aws_reply {
	struct http_reply http;
	json_t *document; /* the body of an error, or of a reply that should be XML; else NULL */
	char code[64];	  /* "NoSuchKey" and so on, or "" */
};

/* Returns 0 for a 2xx reply. Otherwise the message is AWS's own, with a hint if the cause is
 * the keys or the clock. Giving up is ERR_RETRY. */
MUST_CHECK int aws_call(const struct aws_call *call, const struct http_request *request,
			struct aws_reply *reply, struct error *err);
void aws_reply_release(struct aws_reply *reply);

static inline bool aws_code_is(const struct aws_reply *reply, const char *code)
{
	return strcmp(reply->code, code) == 0;
}
