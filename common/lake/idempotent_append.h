/* Appends each row exactly once. Rows cannot be removed from finished files, so the unit is a
 * batch, and the table's `struct sync_entry` describes the last one. A stream that begins at its
 * end is new. One that begins at its start follows a lost state-put: if it has every row of that
 * batch, unchanged, and each partition can be swapped atomically, its files overwrite that batch's.
 * Otherwise the stream is discarded, and the receipt advances the state to the table's position. */
#pragma once
#include "lake/staged_files.h"

enum append_action {
	APPEND_NEW,
	APPEND_SUPERSEDES,	  /* the files replace those of the last batch */
	APPEND_ALREADY_COMMITTED, /* the files are discarded */
	APPEND_REWINDS, /* no commit; the state returns to the start of an incomplete batch */
	/* The files have the keys of another sync's. They are discarded, and the run must be
	   retried. */
	APPEND_ABANDONS_SYNC,
	APPEND_REJECTED, /* the start position is unknown */
};

/* A stream, as compared with the last batch of its sync. */
struct append_range {
	const char *start_hash, *end_hash;
	const char *digests;		/* see format/row_digests.h; "" if there are none */
	bool follows_incomplete_commit; /* uploads of the last batch are missing */
};

/* Starts as {0}. */
struct append_decision {
	enum append_action action;
	json_t *commit_ids;	/* of the files that are superseded or already committed, or NULL */
	bool covers_last_batch; /* for APPEND_SUPERSEDES: has all its rows, unchanged */
	struct position *position; /* for the receipt in place of the stream's, or NULL */
	bool has_more;
	int64_t superseded_row_count; /* with `covers_last_batch`; may be METADATA_ABSENT */
};

/* APPEND_SUPERSEDES of a complete batch still depends on an atomic swap being possible. */
enum append_action append_classify_range(const struct sync_entry *last_batch,
					 const struct append_range *range);
/* For every mode. Also records the stream's position or hash in `next`. */
MUST_CHECK int append_decide_action(struct append_decision *decision, struct table_metadata *next,
				    const struct lake_table *table,
				    const struct lake_request *request,
				    const struct staged_files *staged, struct error *err);
bool append_discards_files(const struct append_decision *decision);
void append_decision_release(struct append_decision *decision);
/* The attempts of the sync's last batch if that began where the stream does, or NULL. Borrowed. */
const json_t *append_find_retried_commits(const struct table_metadata *metadata,
					  const struct lake_request *request);
