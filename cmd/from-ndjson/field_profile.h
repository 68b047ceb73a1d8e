/* The first pass: check each record, collect each field's statistics, and turn it into tokens. */
#pragma once
#include "base/decimal.h"
#include "stream/reader.h"
#include "token.h"

#define BIT(n) (1U << (n))

/* Statistics of a field's values. Starts as {0}. */
struct type_statistics {
	unsigned kinds;	      /* a bit for each token_kind */
	uint64_t value_count; /* other than null */
	/* The maximum digit counts of its numbers: before the point, after it, and significant. */
	int64_t integer_digits, fraction_digits, significant_digits;
	bool has_wide_integer; /* beyond int64 */
	bool has_non_base64, has_json_like_string;
};

struct field_profile {
	char *name;
	uint64_t first_seen; /* orders the columns, however the work was shared */
	struct type_statistics statistics;

	struct buf label; /* "name": as it first appeared */
	size_t index;
	uint64_t last_record;
	struct field_profile *next; /* which followed it last time, and probably will again */
};

/* One for each thread. Starts as {0}. */
struct record_profiler {
	bool detects_base64;
	bool has_too_many_fields;
	struct field_profile **members;
	size_t count;
	uint64_t records;

	json_t *indexes;
	struct field_profile start; /* only for its `next` */
	struct json_scan scan;
	struct buf scratch;
	struct decimal number;
};

/* Appends the tokens of a block, which is the input's `sequence`th. */
MUST_CHECK int profiler_tokenize_block(struct record_profiler *s, const struct lines *block,
				       uint64_t sequence, struct buf *tokens, struct error *err);
void profiler_release(struct record_profiler *s);
void type_statistics_merge(struct type_statistics *into, const struct type_statistics *other);
/* Adds the hint for too many members to `err`. Returns -1. */
int add_column_limit_hint(struct error *err);
