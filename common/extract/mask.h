/* --mask COL=hmac: the same text gives the same token under one key, so joins still work. */
#pragma once
#include "base/buf.h"
#include "base/error.h"

#define MASK_KEY_VARIABLE "DIFFSYNC_MASK_KEY"

struct masker;

/* Takes the key from the environment. Returns NULL on failure. */
struct masker *masker_new(struct error *err);
/* One for another thread; NULL for NULL. */
struct masker *masker_copy(const struct masker *m);
/* Appends HMAC-SHA-256 in hexadecimal. */
void masker_add_token(struct masker *m, struct buf *out, const char *text, size_t length);
void masker_free(struct masker *m); /* accepts NULL */
