/* The watermark: which rows a run reads, and the position that it saves. No later commit can fall
 * behind that position, so long as each write sets the cursor to within the lookback of its
 * transaction. diffsync-guarantees(7) gives the rules. */
#pragma once
#include "db/catalog.h"
#include "extract/cursor.h"
#include "extract/watermark_state.h"
#include "protocol/position.h"

struct watermark_request {
	const char *from;	      /* what follows FROM */
	const struct db_table *table; /* NULL for a query */
	const char *cursor_sql;	      /* NULL for xmin */
	const char *indexed_sql;      /* as in struct cursor */
	const struct db_column *column;
	bool is_nullable;
	const struct position *saved; /* the last position, or NULL */
	const char *since;	      /* seeds a run that has no position; or NULL */
	bool will_save;		      /* false if only `since` applies */
	bool reads_partial_range;     /* of the rows that the position will cover */
	int64_t lookback;
	bool lookback_is_given; /* and so bounds transactions that are not visible */
	bool has_zone;
	bool finalized_only;
	bool is_redacted; /* the cursor column is masked or excluded */
};

/* Starts as {0}. */
struct watermark {
	struct buf filter; /* the condition on rows; empty for all of them */
	struct cursor cursor;
	cursor_value start;
	bool reads_start;		    /* the rows at `start` itself are still to come */
	cursor_value bound;		    /* no row can still appear below this */
	cursor_value newest;		    /* of those seen below the bound */
	bool saves_bound;		    /* in place of `newest`, which is a redacted value */
	struct watermark_state saved, next; /* of the last run, and for the next */
	struct position *position;
};

/* Call it after the query has been described, and before it starts. */
MUST_CHECK int watermark_compute(struct watermark *w, struct db *db,
				 const struct watermark_request *request, struct error *err);

/* Call it with each row's cursor. Returns false if the row has none. */
static inline bool watermark_observe_value(struct watermark *w, const struct db_value *value)
{
	cursor_value seen = cursor_from_value(value);

	if (seen > w->newest && seen < w->bound)
		w->newest = seen;
	return seen != CURSOR_NONE;
}

/* Makes `position` say where this run started. */
void watermark_add_start(const struct watermark *w, struct position *position);
/* The position to save, once every row has been seen. Owned by `w`. */
struct position *watermark_finish_position(struct watermark *w);
void watermark_release(struct watermark *w);

/* The part of watermark_compute() for PostgreSQL's xmin. */
MUST_CHECK int xmin_compute_watermark(struct watermark *w, struct db *db,
				      const struct watermark_request *request, struct error *err);
