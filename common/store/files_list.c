/* Listing the files under a prefix, as a bucket would list its objects. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/files.h"

#include <errno.h>
#include <fts.h>
#include <sys/stat.h>

static bool is_temporary_file(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return *name == '.' && strcmp(suffix, FILES_TEMPORARY_SUFFIX) == 0;
}

static int collect_keys(const char *prefix, struct list *keys, struct error *err)
{
	char *root = files_get_parent_directory(prefix);
	size_t added = strchr(prefix, '/') ? 0 : strlen("./");
	FTS *walk = require_allocation(
		fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL));
	int rc = 0;

	for (FTSENT *entry; rc == 0 && (entry = fts_read(walk));) {
		bool is_root = entry->fts_level == FTS_ROOTLEVEL;

		if (!is_root && !text_starts_with(entry->fts_path + added, prefix))
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_errno && entry->fts_errno != ENOENT)
			rc = error_set(err, ERR_FAILED, "cannot read '%s': %s", entry->fts_path,
				       strerror(entry->fts_errno));
		else if (!is_root && entry->fts_info == FTS_F &&
			 !is_temporary_file(entry->fts_name))
			list_append(keys, entry->fts_path + added);
	}
	fts_close(walk);
	free(root);
	return rc;
}

int files_list(struct store *store, const char *prefix, store_visitor *visit, void *context,
	       struct error *err)
{
	struct list keys = {0};
	int rc = collect_keys(prefix, &keys, err);
	struct stat status;

	(void)store;
	list_sort(&keys);
	for (size_t i = 0; rc == 0 && i < keys.count; i++) {
		if (stat(keys.items[i], &status) < 0) {
			rc = errno == ENOENT
				     ? 0
				     : error_set_errno(err, "cannot read '%s'", keys.items[i]);
			continue;
		}
		int64_t modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000;
		rc = visit(context,
			   &(struct store_entry){keys.items[i], (uint64_t)status.st_size, modified},
			   err);
	}
	list_release(&keys);
	return rc;
}
