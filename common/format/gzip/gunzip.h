/* Read a file incrementally, and decompress all its members if it is gzip. */
#pragma once
#include "base/buf.h"
#include "base/error.h"

#include <stdbool.h>

/* Set the first group; the rest starts as 0. */
struct gunzip {
	struct buf *out;
	/* Called each time that `out` has grown, by 128 KiB at most, to consume it. */
	int (*drain)(void *context, struct error *err);
	void *context;

	enum {
		GUNZIP_UNKNOWN,
		GUNZIP_UNCOMPRESSED,
		GUNZIP_BETWEEN,
		GUNZIP_HEADER,
		GUNZIP_BODY
	} state;
	struct inflater *inflater;
};

/* `gunzip` is a `struct gunzip`, so that this can be a request's sink. */
MUST_CHECK int gunzip_add(void *gunzip, const char *data, size_t length, struct error *err);
/* A member that is left open is ERR_TRUNCATED. */
MUST_CHECK int gunzip_finish(const struct gunzip *g, struct error *err);
void gunzip_release(struct gunzip *g);
