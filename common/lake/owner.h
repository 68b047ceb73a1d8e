/* Applies protocol/ownership.h to a lake table. */
#pragma once
#include "lake/table.h"
#include "protocol/ownership.h"

/* As ownership_check(), for the metadata as last read. May list the table. */
MUST_CHECK int lake_check_owner(const struct lake_table *table, struct ownership_request request,
				struct error *err);
/* Whether --adopt applies: the table has another owner, or lake-put has never committed to it. */
bool lake_is_adoption(const struct lake_table *table, struct ownership_request request);
