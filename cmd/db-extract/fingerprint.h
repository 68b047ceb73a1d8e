/* The state that a run starts from, and whether it belongs to this sync. */
#pragma once
#include "extract/column_mapping.h"
#include "extract/mask.h"
#include "protocol/header.h"
#include "source.h"

/* The settings that a position is valid for: the table or query, the filter, the key, the cursor
 * and the masks. Hashed, since a filter may hold a secret. Free it. */
char *fingerprint_compute(const struct extract_source *source, const struct column_mapping *mapping,
			  struct masker *masker);
/* Fails, naming what has changed, if `position` was saved under another fingerprint. */
MUST_CHECK int fingerprint_check(const struct sync_state *state, const char *fingerprint,
				 struct error *err);
