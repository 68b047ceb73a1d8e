#pragma once
#include "lake/request.h"
#include "options.h"

/* Chooses the mode, rejects a stream that does not suit it, and fills `request` except for its
 * `trailer`. Borrows `options` and `header`. */
MUST_CHECK int build_lake_request(struct lake_request *request, const struct put_options *options,
				  const struct header *header, struct error *err);
/* If the run takes the table over, lets it replace whatever files that has. */
void apply_adoption(struct lake_request *request, const struct put_options *options,
		    const struct lake_table *table);
