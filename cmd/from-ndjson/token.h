/* Records are spooled as tokens until the schema is known, so that no JSON is scanned twice. */
#pragma once
#include <stdint.h>

enum token_kind {
	TOKEN_NULL,
	TOKEN_BOOL,
	TOKEN_INTEGER,	/* that is known to fit an int64 */
	TOKEN_FRACTION, /* digits around a point, and not a negative zero */
	TOKEN_NUMBER,	/* any other */
	TOKEN_STRING,	/* without escapes */
	TOKEN_ESCAPED,
	TOKEN_NESTED,
	TOKEN_END, /* of a record */
};

/* The value's JSON text follows, compact and unaligned. */
struct token {
	uint32_t length;
	uint16_t member; /* the field's index in the profiler that wrote the token */
	uint8_t kind;
	uint8_t fraction_digits; /* digits after the point, of a TOKEN_FRACTION */
};
