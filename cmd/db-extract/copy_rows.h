#pragma once
#include "extract_plan.h"
#include "stream/writer.h"

/* Reads the plan's rows, over several connections with --jobs, and sends them to `out`. Sets
 * `*counters` as row_encoder_report_counters() does. */
MUST_CHECK int copy_rows(struct extract_plan *plan, struct writer *out, json_t **counters,
			 struct error *err);
