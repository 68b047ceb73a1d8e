/* A receipt is a commit report: what a run has staged or committed, and where. It is one marker,
 * and the whole of its stream. */
#pragma once
#include "protocol/header.h"

enum receipt_status {
	RECEIPT_NO_STATUS,
	RECEIPT_STAGED, /* the target is unchanged so far */
	RECEIPT_COMMITTED,
	RECEIPT_DRY_RUN,
};

/* Owns all that it points to. Any pointer but `details` may be NULL. */
struct receipt {
	char *run, *source;
	int64_t started, snapshot; /* as in the header, or 0 */
	int64_t row_count;	   /* or -1 */
	json_t *counters;
	struct sync_state *state;  /* that the run started from */
	struct position *position; /* to save */
	bool has_more;		   /* the next run has more rows to read */
	enum receipt_status status;
	struct target_identity target;
	/* What a destination adds, such as "bytes" or "staging", and members that are unknown here.
	 */
	json_t *details;
};

/* With no rows, and no status yet. */
struct receipt *receipt_new(const struct header *header);
void receipt_set_trailer(struct receipt *receipt, const struct trailer *trailer);
void receipt_set_count(struct receipt *receipt, const char *name, int64_t count);
struct receipt *receipt_from_json(const json_t *object);
json_t *receipt_to_json(const struct receipt *receipt);
void receipt_free(struct receipt *receipt); /* accepts NULL */

/* As document_read(). Returns NULL on failure. */
struct receipt *receipt_read(int fd, struct error *err);
/* Writes one line, with "seconds" since the run started. */
MUST_CHECK int receipt_write(int fd, const struct receipt *receipt, struct error *err);
