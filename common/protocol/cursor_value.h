/* A value of a cursor as a number that can be compared: an integer, or a time in microseconds. */
#pragma once
#include "protocol/type.h"

#include <stddef.h>

/* Wide enough for BIGINT UNSIGNED, and for a decimal of CURSOR_MAX_DIGITS. */
__extension__ typedef __int128 cursor_value;

#define CURSOR_MAX_DIGITS 37
#define CURSOR_NONE (-((cursor_value)1 << 126)) /* below every value */
#define CURSOR_TEXT_BUFFER_SIZE 48

bool cursor_type_is_time(enum type_kind kind);
/* Reads a time if `kind` is one, else an integer; CURSOR_NONE for any other text. A time without a
 * zone is in that of base/zone.h for TYPE_TIMESTAMP, and otherwise stays as it is. `is_instant`,
 * which may be NULL, tells whether the result is in UTC. */
cursor_value cursor_value_parse(enum type_kind kind, const char *text, size_t length,
				bool *is_instant);
/* Writes the value as a stream has it into `text`, and returns that. */
char *cursor_value_format(char text[CURSOR_TEXT_BUFFER_SIZE], enum type_kind kind,
			  cursor_value value);
