#pragma once
#include "query.h"
#include "stream/reader.h"

/* Writes the diff stream: the missing and changed rows, then the deleted keys. */
MUST_CHECK int repair_write_stream(const struct bq_diff_options *options, struct reader *in,
				   struct target_query *q, struct error *err);
