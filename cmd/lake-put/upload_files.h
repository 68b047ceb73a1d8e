#pragma once
#include "assemble.h"

/* Stages each file, up to the end marker. */
MUST_CHECK int upload_files(const struct chunk_input *input, const struct lake_table *table,
			    const struct lake_request *request, struct staged_files *staged,
			    struct error *err);
