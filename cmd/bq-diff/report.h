#pragma once
#include "query.h"
#include "stream/reader.h"

/* Prints counts and samples for --check. Fails with ERR_DIFFERENT if anything differs. */
MUST_CHECK int report_print_differences(const struct bq_diff_options *options, struct reader *in,
					struct target_query *q, struct error *err);
