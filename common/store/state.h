/* A sync's state in a store, as state-get and state-put keep it. */
#pragma once
#include "protocol/sync_state.h"
#include "store/store.h"

/* Starts as {0}. */
struct saved_state {
	struct sync_state *state; /* NULL if nothing is stored */
	struct object stored;
};

/* store_open(), with the S3 encryption that DIFFSYNC_STATE_SSE and DIFFSYNC_STATE_KMS_KEY name. */
struct store *state_open_store(const char *url, struct error *err);
/* Replaces what `saved` held. Anything stored but a complete, valid state is an error. */
MUST_CHECK int state_load(struct store *store, struct saved_state *saved, struct error *err);
/* Stores `next` instead of `saved`, or fails with ERR_CONFLICT if that is no longer there. */
MUST_CHECK int state_replace(struct store *store, const struct saved_state *saved,
			     const struct sync_state *next, struct error *err);
void saved_state_release(struct saved_state *saved);
/* The state's URL, with a file's directory made absolute; to free. */
char *state_get_location(const struct store *store);
