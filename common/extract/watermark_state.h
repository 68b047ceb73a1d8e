/* The members of a position that only the watermark interprets. */
#pragma once
#include "base/json.h"

/* The source's clock and ours at the last run. A time is UNKNOWN_TIME if it was invalid. */
struct clock_record {
	bool is_present;
	int64_t source, wall, uptime;
	char *boot_id; /* or NULL */
};

struct transaction_bound {
	char *id;
	int64_t start; /* or UNKNOWN_TIME */
};

/* Lower bounds on the start of transactions that do not report it; see open_transactions.c. */
struct transaction_bounds {
	bool is_present;
	int64_t floor; /* for those that are not in `items`; or UNKNOWN_TIME */
	struct transaction_bound *items;
	size_t count;
};

/* An integer cursor value that is not final yet. */
struct pending_value {
	char *text; /* NULL if there is none */
	int64_t read_time;
};

/* Starts as {0}. */
struct watermark_state {
	struct clock_record clock;
	struct transaction_bounds transactions;
	struct pending_value pending;
	/* With --settled, every write before this time has been sent; 0 if that is unknown. */
	int64_t settled_until;
	bool has_settled_until;
	char *timeline;	    /* for xmin; or NULL */
	int64_t *table_ids; /* for xmin, ascending; or NULL */
	size_t table_count;
};

/* `members` is a position's `source_members`. Parsing accepts NULL. */
void watermark_state_parse(struct watermark_state *state, const json_t *members);
void watermark_state_write(const struct watermark_state *state, json_t *members);
void watermark_state_release(struct watermark_state *state);

void transaction_bounds_add(struct transaction_bounds *bounds, const char *id, int64_t start);
void transaction_bounds_release(struct transaction_bounds *bounds);
