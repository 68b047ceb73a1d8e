/* Converting a stream's fields to canonical values, and keys back to fields. */
#pragma once
#include "diff/canonical_scalar.h"

/* Appends the canonical value of a field that lies in a line. Returns false if the field is invalid
 * for its type. */
MUST_CHECK bool canonical_encode_field(const struct canonical_column *column, struct converter *c,
				       struct buf *out, struct field value);
/* Whether canonical_decode_field() can recover a field, as a key needs. */
bool canonical_column_is_reversible(const struct canonical_column *column);
/* Appends the field whose canonical value starts `*text`, and advances `*text`.
 * Returns false if the stream's type has no such field; it then appends the target's value, for a
 * message. */
MUST_CHECK bool canonical_decode_field(const struct canonical_column *column, struct converter *c,
				       struct buf *out, struct field *text);
void canonical_column_release(struct canonical_column *column);
