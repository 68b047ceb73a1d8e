/* --include and --exclude. */
#pragma once
#include "base/error.h"
#include "base/list.h"

struct globs {
	struct list include, exclude;
	struct list matched; /* the globs that have matched something */
};

/* Whether a table that goes by either name is selected. */
bool globs_select_table(struct globs *globs, const char *name, const char *other_name);
/* Fails if an --include, or an --exclude without wildcards, has matched nothing: a misspelt table
 * would silently be omitted, or synced. */
MUST_CHECK int globs_check(const struct globs *globs, struct error *err);
/* The same as globs_select_table() for a table with `count` names. */
bool globs_select_names(struct globs *globs, const char *const *names, size_t count);
