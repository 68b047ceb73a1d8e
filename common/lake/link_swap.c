/* In a file system, several old files can be swapped atomically too. Each is exchanged for a
 * symbolic link to the same data, by way of one shared link in _diffsync/_COMMIT.swap/:
 *   old/      the files
 *   new/      a link to the staged file for each file that is overwritten; nothing for the others
 *   current   a link to old, until one rename points it to new
 * The plan's other steps then replace or delete the links. Every step can be repeated. */
#include "lake/link_swap.h"

#include "base/memory.h"
#include "lake/commit_id.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct link_swap {
	const struct lake_table *table;
	const struct commit_plan *plan;
	char *directory; /* with its '/' */
	size_t step_count;
	bool lacks_staged_file;
};

/* upload_list() finds names that start with "._", so a later run removes what a kill leaves. */
bool link_swap_is_supported(const struct lake_table *table, const char *commit_id)
{
	char *first = xasprintf("%s._%s.probe1", table->staging_prefix, commit_id);
	char *second = xasprintf("%s._%s.probe2", table->staging_prefix, commit_id);
	bool is_supported = symlink("none", first) == 0 && symlink("none", second) == 0 &&
			    renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_EXCHANGE) == 0;

	unlink(first);
	unlink(second);
	free(first);
	free(second);
	return is_supported;
}

/* Hidden, and without the extension at its end, so that no reader takes it for data. */
static char *get_entry_path(const char *directory, const char *version,
			    const struct commit_step *step)
{
	return xasprintf("%s%s/_%s.1", directory, version, basename(step->name));
}

static char *get_staged_path(const struct link_swap *swap, const struct commit_step *step)
{
	return upload_get_staged_path(&(struct upload){
		.unique_name = step->unique_name, .staging_prefix = swap->table->staging_prefix});
}

static int create_link(const char *target, const char *path, struct error *err)
{
	return symlink(target, path) == 0 || errno == EEXIST
		       ? 0
		       : error_set_errno(err, "cannot create the link '%s'", path);
}

static int check_staged_file(void *context, const struct commit_step *step, struct error *err)
{
	struct link_swap *swap = context;
	char *staged_path = step->unique_name ? get_staged_path(swap, step) : NULL;

	(void)err;
	swap->step_count++;
	swap->lacks_staged_file |= staged_path && access(staged_path, F_OK) < 0;
	free(staged_path);
	return 0;
}

static int link_staged_file(const struct link_swap *swap, const struct commit_step *step,
			    struct error *err)
{
	char *staged_path = get_staged_path(swap, step),
	     *target = xasprintf("../../%s", basename(staged_path));
	char *path = get_entry_path(swap->directory, "new", step);
	int rc = create_link(target, path, err);

	free(path);
	free(target);
	free(staged_path);
	return rc;
}

static int exchange_file(void *context, const struct commit_step *step, struct error *err)
{
	const struct link_swap *swap = context;
	char *key = lake_table_get_key(swap->table, step->name);
	char *old = get_entry_path(swap->directory, "old", step);
	char *current =
		get_entry_path(swap->directory + strlen(swap->table->root), "current", step);
	int rc = step->unique_name ? link_staged_file(swap, step, err) : 0;
	struct buf target = {0};
	struct stat status;

	/* Relative, since a reader may have mounted the table at another path. */
	for (const char *slash = step->name; (slash = strchr(slash, '/')); slash++)
		buf_add_text(&target, "../");
	buf_add_text(&target, current);
	if (rc == 0 && lstat(key, &status) == 0 && !S_ISLNK(status.st_mode)) {
		rc = create_link(buf_get_text(&target), old, err);
		if (rc == 0 && renameat2(AT_FDCWD, old, AT_FDCWD, key, RENAME_EXCHANGE) < 0)
			rc = error_set_errno(err, "cannot exchange '%s' for a link", key);
	}
	buf_release(&target);
	free(current);
	free(old);
	free(key);
	return rc;
}

static int create_version_directory(const struct link_swap *swap, const char *version,
				    struct error *err)
{
	char *path = xasprintf("%s%s", swap->directory, version);
	int rc = store_make_directory(swap->table->store, path, err);

	free(path);
	return rc;
}

static int switch_links(struct link_swap *swap, struct error *err)
{
	char *current = xasprintf("%scurrent", swap->directory),
	     *next = xasprintf("%snext", swap->directory);
	char version[sizeof("new")] = "";
	bool is_switched =
		readlink(current, version, sizeof(version) - 1) > 0 && strcmp(version, "new") == 0;
	int rc = 0;

	/* Without a staged file, this commit has been completed or never can be. */
	if (!is_switched && !swap->lacks_staged_file) {
		if (create_version_directory(swap, "old", err) < 0 ||
		    create_version_directory(swap, "new", err) < 0 ||
		    create_link("old", current, err) < 0 || create_link("new", next, err) < 0 ||
		    commit_plan_visit_steps(swap->plan, STEP_LINK, 1, exchange_file, swap, err) < 0)
			rc = -1;
		else if (rename(next, current) < 0)
			rc = error_set_errno(err, "cannot rename '%s'", next);
	}
	free(next);
	free(current);
	return rc;
}

static int remove_entries(void *context, const struct commit_step *step, struct error *err)
{
	const struct link_swap *swap = context;
	char *old = get_entry_path(swap->directory, "old", step),
	     *new = get_entry_path(swap->directory, "new", step);
	int rc = store_delete(swap->table->store, old, err) < 0
			 ? -1
			 : store_delete(swap->table->store, new, err);

	free(new);
	free(old);
	return rc;
}

static int remove_directory(struct link_swap *swap, struct error *err)
{
	static const char *const names[] = {"old", "new", "next", "current", ""};
	int rc = commit_plan_visit_steps(swap->plan, STEP_LINK, 1, remove_entries, swap, err);

	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(names); i++) {
		char *path = xasprintf("%s%s", swap->directory, names[i]);

		if (remove(path) < 0 && errno != ENOENT)
			rc = error_set_errno(err, "cannot remove '%s'", path);
		free(path);
	}
	return rc;
}

/* Runs that complete the same commit are serialized. */
static int run_locked(const struct lake_table *table, const struct commit_plan *plan,
		      int (*action)(struct link_swap *, struct error *), struct error *err)
{
	struct link_swap swap = {.table = table, .plan = plan};
	struct commit_id commit_id;

	if (!store_is_files(table->store) ||
	    !commit_id_parse(&commit_id, table->metadata.last_commit ?: ""))
		return 0;
	if (commit_plan_visit_steps(plan, STEP_LINK, 1, check_staged_file, &swap, err) < 0)
		return -1;
	if (swap.step_count == 0)
		return 0;
	int fd = open(table->staging_prefix, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int rc = fd < 0 || flock(fd, LOCK_EX) < 0
			 ? error_set_errno(err, "cannot lock '%s'", table->staging_prefix)
			 : 0;

	swap.directory = xasprintf("%s_%s.swap/", table->staging_prefix, commit_id.text);
	/* Another run may have published the files while this one waited for the lock. */
	if (rc == 0)
		rc = commit_plan_visit_steps(plan, STEP_LINK, 1, check_staged_file, &swap, err);
	if (rc == 0)
		rc = action(&swap, err);
	if (fd >= 0)
		close(fd);
	free(swap.directory);
	return rc;
}

int link_swap_switch_files(const struct lake_table *table, const struct commit_plan *plan,
			   struct error *err)
{
	return run_locked(table, plan, switch_links, err);
}

int link_swap_remove_old_data(const struct lake_table *table, const struct commit_plan *plan,
			      struct error *err)
{
	return run_locked(table, plan, remove_directory, err);
}
