/* A cursor's values: integers, or times in microseconds as the column itself holds them. */
#pragma once
#include "base/buf.h"
#include "base/calendar.h"
#include "base/error.h"
#include "db/value.h"
#include "protocol/cursor_value.h"

struct cursor {
	const char *sql; /* a quoted column, or an expression in brackets */
	/* If `sql` is a COALESCE whose first column has an index, that column; else NULL. */
	const char *indexed_sql;
	enum type_kind kind;
	int64_t unit;  /* the step between its values */
	bool has_zone; /* --timezone says where its zoneless times are */
};

/* Fails unless the column is of a type that can be a cursor. */
MUST_CHECK int cursor_init(struct cursor *c, const char *sql, const struct db_column *column,
			   bool has_zone, struct error *err);
bool cursor_is_time(const struct cursor *c);
/* Whether its times could be in any zone. */
bool cursor_has_unknown_timezone(const struct cursor *c);
/* The minimum value that a write at or after `instant` can give a time cursor. */
cursor_value cursor_from_instant(const struct cursor *c, int64_t instant);
/* The earliest instant that a time cursor's `value` can stand for. */
int64_t cursor_to_instant(const struct cursor *c, cursor_value value);

/* CURSOR_NONE for NULL, and for zero and infinite times. */
cursor_value cursor_from_value(const struct db_value *value);
/* Parses the database's format, the stream's, or the user's. CURSOR_NONE if invalid. */
cursor_value cursor_from_text(const struct cursor *c, const char *text);
/* Writes the stream's format into `text`, and returns it. */
char *cursor_format_value(const struct cursor *c, char text[CURSOR_TEXT_BUFFER_SIZE],
			  cursor_value value);
/* Appends "CURSOR PREDICATE", in a form that an index can serve. NULL must not satisfy it. */
void cursor_add_predicate(const struct cursor *c, struct buf *sql, const char *predicate);
/* Appends "CURSOR IS NULL", likewise. */
void cursor_add_null_test(const struct cursor *c, struct buf *sql);
/* Appends "CURSOR OPERATOR VALUE". */
void cursor_add_comparison(const struct cursor *c, struct buf *sql, const char *operator,
			   cursor_value value);
