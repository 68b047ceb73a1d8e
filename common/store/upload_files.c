/* An upload is one staged file, whose parts are written in place. Publishing renames it. */
#include "base/memory.h"
#include "store/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAG_BUFFER_SIZE sizeof("18446744073709551615\n")

char *upload_get_staged_path(const struct upload *upload)
{
	return upload_get_staged_key(upload, 1);
}

static char *send_part(struct store *store, const struct upload *upload,
		       const struct upload_part *part, struct error *err)
{
	char *staged_path = upload_get_staged_path(upload);
	int fd = open(staged_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
	int rc = fd < 0 || lseek(fd, (off_t)part->offset, SEEK_SET) < 0
			 ? error_set_errno(err, "cannot create '%s'", staged_path)
			 : files_write_body(fd, &part->body, err);
	struct stat status = {0};

	(void)store;
	if (rc == 0 && fstat(fd, &status) < 0)
		rc = error_set_errno(err, "cannot read the status of '%s'", staged_path);
	if (fd >= 0)
		close(fd);
	free(staged_path);
	return rc < 0 ? NULL : xasprintf("%ju", (uintmax_t)status.st_ino);
}

/* The tag of each part is the staged file's inode number, which a rename preserves. */
static bool is_published(const struct upload *upload)
{
	struct stat status;
	char tag[TAG_BUFFER_SIZE];

	if (stat(upload->key, &status) < 0)
		return false;
	if (!upload->unique_name)
		return true;
	size_t length = (size_t)snprintf(tag, sizeof(tag), "%ju\n", (uintmax_t)status.st_ino);
	return (uint64_t)status.st_size == upload->size && upload->tags.length >= length &&
	       memcmp(upload->tags.data, tag, length) == 0;
}

static int publish_upload(struct store *store, const struct upload *upload, struct error *err)
{
	char *staged_path = upload_get_staged_path(upload),
	     *directory = files_get_parent_directory(upload->key);
	int rc = files_make_directories(directory, err);

	(void)store;
	if (rc == 0 && rename(staged_path, upload->key) < 0) {
		rc = error_set_errno(err, "cannot move '%s' there", staged_path);
		if (err->kind == ERR_NOT_FOUND && is_published(upload)) {
			error_clear(err);
			rc = 0;
		}
	}
	if (rc == 0)
		rc = files_sync_directory(directory, err);
	free(directory);
	free(staged_path);
	return rc;
}

/* A store_put() that was killed leaves a file whose name starts with a dot. */
static int list_unfinished_puts(struct store *store, const char *prefix, const char *staging_prefix,
				upload_visitor *visit, void *context, struct error *err)
{
	DIR *directory = opendir(staging_prefix);
	int rc = directory ? 0 : error_set_errno(err, "cannot read '%s'", staging_prefix);

	(void)store;
	(void)prefix;
	for (const struct dirent *entry; directory && rc == 0 && (entry = readdir(directory));) {
		if (strncmp(entry->d_name, "._", 2) != 0)
			continue;
		char *key = xasprintf("%s%s", staging_prefix, entry->d_name);
		rc = visit(context, key, NULL, err);
		free(key);
	}
	if (directory)
		closedir(directory);
	return rc;
}

const struct upload_ops files_uploads = {
	.send = send_part,
	.publish = publish_upload,
	.list = list_unfinished_puts,
};
