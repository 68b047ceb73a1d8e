/* How far a sync has come. Its source writes it into the end marker, the receipt carries it, and
 * state-put saves it for the next run. */
#pragma once
#include "base/json.h"

/* A read that db-extract --max-rows has cut into several runs. The first run computes the position
 * for all of them, so that a write to a range which has been read is past it. */
struct partial_read {
	bool has_unique_key; /* the stream's key is the primary key, so no two runs share one */
	char *start_value;   /* the position's `value` when the read began, or NULL */
	struct list last_key;
	int64_t row_count;		 /* so far */
	struct position *final_position; /* to save after the last run */
};

/* Owns all that it points to. Any pointer may be NULL. */
struct position {
	/* Every row whose cursor is up to and including this has been delivered. It is text as in a
	 * stream (see cursor_value.h); NULL if no row is final yet. */
	char *value;
	bool rereads_value; /* the rows at `value` are still to come, as after --since or --set */
	bool has_more;	    /* the next run has more rows to read */
	char *cursor;	    /* as the user typed it */
	char *fingerprint;  /* of the options that the position is valid for */
	struct partial_read *partial_read;
	/* Never NULL. Members that only the source interprets, such as its open transactions. */
	json_t *source_members;
};

struct position *position_new(void);
/* These four accept NULL, and the first three then return NULL. */
struct position *position_from_json(const json_t *object); /* NULL unless it is an object */
json_t *position_to_json(const struct position *position);
struct position *position_copy(const struct position *position);
void position_free(struct position *position);

/* Copies `value`, which may be NULL. */
void position_set_value(struct position *position, const char *value);
/* The read that `position`, which may be NULL, has left unfinished; or NULL. */
const struct partial_read *position_get_partial_read(const struct position *position);
/* Replaces that read by a new one that starts at the position's value, and returns it. */
struct partial_read *position_start_partial_read(struct position *position);
