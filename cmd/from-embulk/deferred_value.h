/* Values that Embulk looked up anew on each run: environment variables and the clock.
 * A placeholder stands for each in the config's text, and becomes a shell variable in the script.
 * So the script follows its environment as Embulk did, and no variable's value is ever printed. */
#pragma once
#include "base/buf.h"
#include "base/list.h"

#include <stdbool.h>
#include <stdint.h>

struct deferred_value {
	const char *variable; /* NULL for the clock */
	const char *fallback; /* for an empty variable; may be NULL */
	const char *format;   /* of the clock, as for strftime */
	int64_t shift;	      /* seconds added to the clock */
	bool is_defined;      /* in `definitions` */
};

/* Starts as {0}. Owns every string that a function here returns. */
struct deferred_pool {
	struct deferred_value *values;
	size_t count;
	const char *zone;
	struct buf definitions;		/* shell lines that precede the quoted words */
	struct list resolved_variables; /* the variables that deferred_resolve_text() has read */
	struct list strings;
	size_t bytes; /* in `strings` */
};

const char *pool_copy_text(struct deferred_pool *pool, const char *text, size_t length);
PRINTF_LIKE(2, 3) const char *pool_printf(struct deferred_pool *pool, const char *format, ...);

const char *deferred_add_placeholder(struct deferred_pool *pool, struct deferred_value value);
/* The value that all of `text` stands for, or NULL. Valid until the next placeholder is made. */
const struct deferred_value *deferred_find_value(const struct deferred_pool *pool,
						 const char *text);
bool deferred_has_placeholder(const char *text);
/* Whether Ruby's strftime and date(1) agree on this format. */
bool deferred_is_format_portable(const char *format);

/* `text` with the variables' present values, for decisions only: it must not be printed.
 * NULL if it is one variable that is not set. */
const char *deferred_resolve_text(struct deferred_pool *pool, const char *text);
/* `text` as one shell word. */
const char *deferred_quote_word(struct deferred_pool *pool, const char *text);
/* `text` percent-encoded, apart from its placeholders. */
const char *deferred_escape_url(struct deferred_pool *pool, const char *text);
const char *pool_replace_text(struct deferred_pool *pool, const char *text, const char *from,
			      const char *to);
void pool_release(struct deferred_pool *pool);
