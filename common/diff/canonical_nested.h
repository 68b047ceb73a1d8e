/* The canonical value of a JSON, RECORD or REPEATED column, which the merge reads from JSON text
 * (see bigquery/nested_cast.h). For the last two it is a hash of the canonical values of the
 * members and elements. */
#pragma once
#include "base/json.h"
#include "base/json_scan.h"
#include "diff/canonical_scalar.h"

enum nested_shape { SHAPE_SCALAR, SHAPE_JSON, SHAPE_RECORD };

struct nested_column {
	const char *name;
	enum nested_shape shape; /* of each element, if `is_repeated` */
	bool is_repeated;
	struct canonical_column scalar;
	struct nested_column *members;
	size_t member_count;
	json_t *member_indexes; /* by name */
};

static inline bool nested_column_is_single_json(const struct nested_column *column)
{
	return column->shape == SHAPE_JSON && !column->is_repeated;
}

/* Appends the canonical value of JSON text, which is followed by a NUL and a buffer's slack. For
 * SQL's NULL, `json.text` is NULL. */
void canonical_encode_nested(const struct nested_column *column, struct converter *c,
			     struct buf *out, struct json_span json);
void nested_column_free(struct nested_column *column);
