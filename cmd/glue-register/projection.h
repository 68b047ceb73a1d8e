/* Partition projection. With it Athena ignores registered partitions, and shows no rows, and no
 * error, for a directory that the table's settings do not cover. */
#pragma once
#include "dataset.h"

#define PROJECTION_ENABLED "projection.enabled"
#define PROJECTION_TEMPLATE "storage.location.template"
/* Marks a projection that this tool maintains. */
#define PROJECTION_MANAGED "diffsync.projection"

/* Fails, naming it, if one of `partitions` is not covered by the table's projection. */
MUST_CHECK int projection_check(const json_t *table, const struct dataset *d,
				const json_t *partitions, struct error *err);
/* Gives the table a projection that covers all of `partitions`. */
MUST_CHECK int projection_set(json_t *table, const struct dataset *d, const json_t *partitions,
			      struct error *err);
