/* The members of the stream's header that depend on the SELECT and the options. */
#pragma once
#include "extract/column_mapping.h"
#include "protocol/header.h"
#include "source.h"

/* With --settled, may add the cursor column to `mapping`, whose schema is that of `header`. */
MUST_CHECK int stream_header_describe_columns(struct header *header, struct column_mapping *mapping,
					      const struct extract_source *source,
					      struct error *err);
