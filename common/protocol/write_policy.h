/* Which streams may be written in which mode. Every destination asks here before it writes, so
 * that none accepts a write that destroys or duplicates rows. */
#pragma once
#include "protocol/header.h"

enum write_mode { WRITE_MERGE, WRITE_APPEND, WRITE_REPLACE, WRITE_REPLACE_PARTITIONS };

/* What the rows of a stream stand for. */
enum stream_content {
	CONTENT_FULL,		/* every row of the source */
	CONTENT_FILTERED,	/* the rows of a query or a filter */
	CONTENT_FILTERED_AGAIN, /* the same with a state but no cursor, so every run has all */
	CONTENT_SAMPLE,		/* db-extract --max-rows without a state */
	CONTENT_KEY_RANGE,	/* one of the runs of db-extract --max-rows with a state */
	CONTENT_CHANGES,	/* past a cursor; a later run may send some of them again */
	CONTENT_SETTLED,	/* past a cursor, each row once: db-extract --settled */
	CONTENT_NEW_FILES,	/* each record once, with no cursor column: lake-cat --state */
	CONTENT_DELETES,	/* with DELETED_COLUMN */
	CONTENT_KEYS,		/* key columns only */
};

/* The options by which the user accepts a risk. */
struct write_permissions {
	bool allow_filtered, allow_empty, trust_input, discard_history;
};

#define DISCARD_HISTORY_HELP "let a replace erase appended history and soft-deleted rows"

struct write_request {
	enum write_mode mode;
	enum stream_content content;
	struct write_permissions permissions;
	bool is_unmarked;
	bool is_first_run; /* the stream has a state, and that has no position */
	/* The destination recognises rows that a rerun repeats, also without a cursor column. */
	bool deduplicates_reruns;
};

enum stream_content stream_content_from_header(const struct header *header);
struct write_request write_request_from_header(const struct header *header, enum write_mode mode,
					       struct write_permissions permissions);

/* Fails with ERR_USAGE unless the content suits the mode. */
MUST_CHECK int write_policy_check_stream(const struct write_request *request, struct error *err);
/* `history` describes rows that the write would cover and that the source cannot supply again, as
 * in "soft-deleted rows"; NULL if the table has none. */
MUST_CHECK int write_policy_check_history(const struct write_request *request, const char *history,
					  struct error *err);
/* For a complete stream of `row_count` rows. */
MUST_CHECK int write_policy_check_row_count(const struct write_request *request, uint64_t row_count,
					    struct error *err);

/* Rows that are older than those of the table. */
struct snapshot_conflict {
	int64_t snapshot, later_snapshot; /* the stream's and the table's */
	const char *lag_hint;		  /* the header's `lag_hint`, or NULL */
	/* When the run began, if it read a live table; else 0, since an export may be of any age.
	 */
	int64_t read_started;
};

/* ERR_CONFLICT, which callers count as harmless, only if an overlapping run explains it. Otherwise
 * ERR_RETRY, or ERR_FAILED if no rerun can succeed. Returns -1. */
int write_policy_reject_snapshot(struct snapshot_conflict conflict, struct error *err);
