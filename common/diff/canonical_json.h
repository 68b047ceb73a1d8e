/* The canonical encoding of BigQuery's JSON type.
 *
 * That type keeps neither white space, escapes, the order of members nor the format of numbers,
 * and keeps the first of duplicate members. So the canonical value is a hash that ignores all of
 * those: the XOR, over every node, of a hash of the node's path and its value. A path is the sum of
 * a hash for each step, which window functions compute without recursion. */
#pragma once
#include "base/json_scan.h"

/* The sum of JSON_MAX_DEPTH steps fits an INT64. */
#define STEP_HEX_DIGITS 13
#define NODE_HEX_DIGITS 15

/* Appends the hash of one JSON value, whose text is followed by a NUL and a buffer's slack. Returns
 * false, and appends nothing, if PARSE_JSON would reject the text. */
MUST_CHECK bool canonical_encode_json(struct buf *out, struct json_span text);
