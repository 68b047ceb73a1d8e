/* The types of a stream's columns. diffsync-streams(5) gives the text format of each. */
#pragma once
#include "base/calendar.h"

#include <stdbool.h>

enum type_kind {
	TYPE_BOOL,
	TYPE_INT64,
	TYPE_FLOAT64,
	TYPE_DECIMAL,
	TYPE_STRING,
	TYPE_BYTES,
	TYPE_DATE,
	TYPE_TIME,
	TYPE_DATETIME,
	TYPE_TIMESTAMP,
	TYPE_JSON,
};

/* A decimal of precision 0 is unconstrained: up to this many digits on each side of the point. */
#define DECIMAL_UNCONSTRAINED_DIGITS 38
#define DECIMAL_MAX_PRECISION 2000

struct type {
	enum type_kind kind;
	int precision, scale; /* 0 <= scale <= precision */
};

#define TYPE_NAME_BUFFER_SIZE 32
#define TYPE_NAMES                                                                                 \
	"bool, int64, float64, decimal, decimal(P,S), string, bytes, date, time, datetime, "       \
	"timestamp and json"

/* Writes "int64" or "decimal(12,2)" into `name`, and returns it. */
char *type_format_name(char name[TYPE_NAME_BUFFER_SIZE], struct type type);
/* Reads such a name, in any case. */
bool type_parse(const char *name, struct type *type);

/* Writes a date, time, datetime or timestamp that is within its type's range. */
static inline char *put_time_field(char *to, enum type_kind kind, int64_t time)
{
	if (kind == TYPE_TIMESTAMP)
		return put_timestamp(to, time);
	if (kind == TYPE_DATETIME)
		return put_datetime(to, time);
	return kind == TYPE_DATE ? put_date(to, time) : put_time_of_day(to, time);
}
