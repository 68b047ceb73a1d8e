/* The canonical encoding of a value: one text, computed identically from a stream's field and from
 * the target's column. It encodes the value after the cast to the target's type.
 *
 * NULL is "N,", a string is "LENGTH:BYTES", and any other value is its text and a comma. So
 * encodings can be concatenated without ambiguity. */
#pragma once
#include "format/text_conversion.h"
#include "stream/row.h"

#define CANONICAL_NULL "N,"
/* For a value that the merge would reject, or whose cast is not reproduced here. No value in the
 * target has this canonical value, so the row is sent and the merge decides. */
#define CANONICAL_UNMATCHED "?,"

struct nested_column;

struct canonical_column {
	size_t index;		 /* in the stream */
	struct type from;	 /* the stream's type */
	enum type_kind to;	 /* the target's */
	const char *name;	 /* in the stream */
	const char *target_name; /* NULL if the target lacks the column, and so has NULL there */
	bool is_repeated;	 /* in the target */
	bool trims;		 /* the value is staged as a number, and loses its last zeros */
	bool is_absent;		 /* from the stream, so NULL there; only the names apply */
	int scale;		 /* to round a number to, or -1 */
	int cast_scale;		 /* of the unparameterized type, to which the cast rounds first */
	bool rounds_half_even;	 /* to `scale` */
	bool reads_float;	 /* from a STRING, since a float's text is only approximate */
	bool quotes_text;	 /* the target stores the field as a JSON string */
	/* If set, returns false for a field that the target stores as a JSON string. */
	bool (*is_json_text)(const char *text, size_t length);
	bool parses;	/* the cast parses inferred strings, and checks each value */
	bool is_member; /* of a RECORD or REPEATED column, whose casts are not checked */
	bool has_zone;	/* set by the caller */
	bool truncates; /* a parsed time to its date */
	struct nested_column *nested; /* for a JSON, RECORD or REPEATED column */
};

static inline bool type_kind_is_temporal(enum type_kind kind)
{
	return kind >= TYPE_DATE && kind <= TYPE_TIMESTAMP;
}

/* The first 64 bits of the SHA-1. */
uint64_t canonical_hash_text(const void *text, size_t length);
/* Appends a float's canonical value, without the comma. */
void canonical_encode_double(struct buf *out, double number);
/* Appends the canonical value of `text`, which has no escapes, once it is parsed as the target's
 * type. */
void canonical_encode_text(const struct canonical_column *column, struct converter *c,
			   struct buf *out, struct field text);
/* Removes the trailing zeros of a decimal's fraction. */
struct field trim_fraction_zeros(struct field number);
/* As canonical_encode_field(), for a column that is not nested. */
MUST_CHECK bool canonical_encode_scalar(const struct canonical_column *column, struct converter *c,
					struct buf *out, struct field value);
