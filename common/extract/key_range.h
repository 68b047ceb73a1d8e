/* Ranges of a key. Only the server ever compares two keys, so any type and collation works. A
 * bound is a list with a token of text for each column, or an empty list for no bound. */
#pragma once
#include "db/catalog.h"

/* Starts as {0}. */
struct key_order {
	struct db *db;
	const char *from;
	struct list names; /* quoted */
	struct db_columns columns;
	bool is_nullable;
};

/* `key` names columns of `table`, which `from` reads. Borrows `db` and `from`. */
MUST_CHECK int key_order_open(struct key_order *order, struct db *db, const char *from,
			      const struct db_table *table, const struct list *key,
			      struct error *err);
/* Finds the key of the `rows`th row past `after`, among those for which `filter` (if not empty)
 * holds. Leaves `bound` empty if no row follows that one. */
MUST_CHECK int key_order_find_bound(const struct key_order *order, const char *filter,
				    const struct list *after, int64_t rows, struct list *bound,
				    struct error *err);
/* Adds to the condition `sql` that the key is past `after`, and up to and with `upto`. Keys with
 * a NULL in them belong to the first range. Fails if a token is invalid. */
MUST_CHECK int key_order_add_range(const struct key_order *order, struct buf *sql,
				   const struct list *after, const struct list *up_to,
				   struct error *err);
void key_order_release(struct key_order *order);
