/* What lets a destination see that a rerun brings every row of an earlier run, unchanged. A digest
 * is a sum of hashes of lines, so it does not depend on their order. The end marker lists that of
 * all the rows, then of all but the newest, all but the two newest, and so on. If an earlier run's
 * first digest is in the list, its rows are among these. Which rows count as the newest decides
 * only whether a match is found, never whether one is true. */
#pragma once
#include "stream/reader.h"

struct digests;

/* Returns NULL, which the others accept, for a stream that no rerun can extend. */
struct digests *digests_new(const struct header *header, enum stream_kind kind);
void digests_add(struct digests *d, const struct lines *lines);
/* The list, for the trailer. Call it once. */
json_t *digests_to_json(struct digests *d);
void digests_free(struct digests *d);
