/* Writing GoogleSQL in which users' text stays text. */
#pragma once
#include "base/buf.h"

/* Aliases for incoming rows and the target's. A short one could be a column's name too. */
#define NEW_ROW "_diffsync_new"
#define OLD_ROW "_diffsync_old"

/* Appends `format`, in which each directive takes a string: %N quotes it as a name (of a column,
 * or a table's whole path), %L quotes it as a literal, and %s copies SQL as it is. */
void sql_add(struct buf *sql, const char *format, ...);
/* Appends a test, never NULL, that OLD_ROW belongs to that shard. */
void sql_add_shard_predicate(struct buf *sql, const char *shard_id);
