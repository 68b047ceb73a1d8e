/* Errors that name the source and the key of the row that `inside` points into. `rows->first` is
 * 0 if the rows have lost their order. Each returns -1. */
#pragma once
#include "stream/reader.h"

/* `reason` describes the row. */
COLD int reject_row(const struct header *header, const struct lines *rows, const char *inside,
		    const char *reason, struct error *err);
/* Reports the number of fields if that is wrong, and otherwise the field at `inside`, which
 * `reason` describes ("is not UTF-8"). For NULL, the field is not of its column's type. */
COLD int reject_field(const struct header *header, const struct lines *rows, const char *inside,
		      const char *reason, struct error *err);
