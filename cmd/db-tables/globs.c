#include "globs.h"

#include <fnmatch.h>
#include <string.h>

static bool matches_glob(const char *glob, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(glob, names[i]) == 0 || fnmatch(glob, names[i], 0) == 0)
			return true;
	return false;
}

static bool match_globs(const struct list *given, struct list *matched, const char *const *names,
			size_t count)
{
	bool found = false;

	for (size_t i = 0; i < given->count; i++) {
		if (!matches_glob(given->items[i], names, count))
			continue;
		found = true;
		if (!list_has(matched, given->items[i]))
			list_append(matched, given->items[i]);
	}
	return found;
}

bool globs_select_names(struct globs *globs, const char *const *names, size_t count)
{
	bool is_included = match_globs(&globs->include, &globs->matched, names, count);
	bool is_excluded = match_globs(&globs->exclude, &globs->matched, names, count);

	return (is_included || globs->include.count == 0) && !is_excluded;
}

bool globs_select_table(struct globs *globs, const char *name, const char *other_name)
{
	return globs_select_names(globs, (const char *[]){name, other_name}, 2);
}

int globs_check(const struct globs *globs, struct error *err)
{
	for (size_t i = 0; i < globs->include.count; i++) {
		if (!list_has(&globs->matched, globs->include.items[i])) {
			error_set(err, ERR_USAGE, "no table matches '%s'", globs->include.items[i]);
			return error_add_hint(err,
					      "run db-tables without --include to see them all");
		}
	}
	for (size_t i = 0; i < globs->exclude.count; i++) {
		const char *name = globs->exclude.items[i];

		if (list_has(&globs->matched, name) || strpbrk(name, "*?["))
			continue;
		error_set(err, ERR_USAGE, "--exclude names '%s', which is not among the tables",
			  name);
		error_add_hint(err, "a column is left out by db-extract; under diffsync: --options "
				    "'--exclude COLUMN'");
		return error_add_hint(
			err, "give --exclude once for each table, and write one that may be "
			     "absent as a glob, such as '[o]ld_users'");
	}
	return 0;
}
