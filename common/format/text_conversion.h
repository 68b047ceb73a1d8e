/* Text into a field of a given type, in that type's canonical text format. */
#pragma once
#include "base/decimal.h"
#include "protocol/type.h"

/* Starts as {0}. */
struct converter {
	/* Zoneless times are in the zone of base/zone.h. Without it they cannot become instants. */
	bool has_zone;
	uint64_t skipped_local_times, repeated_local_times;
	struct decimal number, other;
	struct buf scratch;
};

/* Appends the field and returns NULL, or appends nothing and returns why the type cannot hold the
 * value exactly ("is not a number"). With `clamp`, uses the nearest value where there is one. */
const char *convert_text(struct converter *c, struct buf *out, struct type type, const char *text,
			 size_t length, bool clamp);
/* Appends a time that is within the type's range: a date, time, datetime or timestamp. */
void buf_add_time_field(struct buf *out, enum type_kind kind, int64_t time);
/* Whether `text` is padded base64, which is the format of a bytes field. */
bool is_base64(const char *text, size_t length);
void converter_release(struct converter *c);
