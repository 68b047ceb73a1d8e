/* Objects as files. A write goes to a temporary file that is renamed over the target. That has
 * one fixed name and its writer holds a flock() on it, so writes are serialized, a crash leaves no
 * lock held, and the next write reuses whatever file it left. */
#include "store/files.h"
#include "base/digest.h"
#include "base/io.h"
#include "base/memory.h"
#include "http/retry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_paths {
	char *path; /* with links followed, so that a write does not replace one */
	char *directory, *temporary;
};

static struct file_paths resolve_paths(const char *key)
{
	char *real = realpath(key, NULL);
	struct file_paths paths = {.path = real ? real : xstrdup(key)};

	paths.directory = files_get_parent_directory(paths.path);
	paths.temporary =
		xasprintf("%s/.%s" FILES_TEMPORARY_SUFFIX, paths.directory, basename(paths.path));
	return paths;
}

static void release_paths(struct file_paths *paths)
{
	free(paths->path);
	free(paths->directory);
	free(paths->temporary);
}

/* A mistyped path or an unmounted disk must not pass for a file that is yet to be written. */
static int confirm_absent(const char *key, struct error *err)
{
	char *directory = files_get_parent_directory(key);
	struct stat status;
	int rc = 0;

	if (lstat(key, &status) == 0 && S_ISLNK(status.st_mode)) {
		error_set(err, ERR_FAILED, "'%s' is a link to a file that does not exist", key);
		rc = error_add_hint(err, "restore that file, or name it instead of the link");
	} else if (stat(directory, &status) < 0) {
		error_set(err, ERR_FAILED, "the directory '%s' does not exist", directory);
		rc = error_add_hint(err,
				    "if the path is right, create the directory with mkdir -p");
	}
	free(directory);
	return rc;
}

static int stream_file(int fd, const struct destination *to, struct error *err)
{
	char block[64 * KIB];
	ssize_t got;

	while ((got = io_read(fd, block, sizeof(block), "the file", err)) > 0)
		if (to->sink(to->context, block, (size_t)got, err) < 0)
			return -1;
	return (int)got;
}

static int files_get(struct store *store, const char *key, const struct destination *to,
		     struct object *object, struct error *err)
{
	int fd = open(key, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	int rc;

	(void)store;
	if (fd < 0)
		return errno == ENOENT ? confirm_absent(key, err)
				       : error_set_errno(err, "cannot open the file");
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		rc = error_set(err, ERR_FAILED, "'%s' is not a regular file", key);
	else if (to->sink)
		rc = stream_file(fd, to, err);
	else
		rc = io_read_all(fd, &object->data, to->limit, "the file", err);
	close(fd);
	if (rc < 0)
		return -1;
	object->version = compute_sha256_hex(xmalloc(SHA256_HEX_BUFFER_SIZE), object->data.data,
					     object->data.length);
	return 1;
}

static int reject_directory(const struct file_paths *paths, struct error *err)
{
	error_set_errno(err, "cannot create a file in '%s'", paths->directory);
	return error_add_hint(err, "this user needs to write to that directory, since a new file "
				   "replaces the old one");
}

/* Returns 1 with the lock, or 0 if another writer has it or has just renamed this file. */
static int try_lock(int fd, const char *temporary, struct error *err)
{
	struct stat locked, named;

	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? 0
					    : error_set_errno(err, "cannot lock '%s'", temporary);
	return fstat(fd, &locked) == 0 && lstat(temporary, &named) == 0 &&
	       locked.st_ino == named.st_ino;
}

static int open_temporary_file(const struct file_paths *paths, struct error *err)
{
	struct backoff backoff = {0};

	for (;;) {
		int fd = open(paths->temporary, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);

		if (fd < 0 && errno == EACCES && access(paths->temporary, F_OK) == 0) {
			error_set_errno(err, "cannot open '%s'", paths->temporary);
			return error_add_hint(err, "another user's run left it: remove it");
		}
		if (fd < 0)
			return reject_directory(paths, err);
		int locked = try_lock(fd, paths->temporary, err);
		if (locked > 0)
			return fd;
		close(fd);
		if (locked < 0)
			return -1;
		error_set(err, ERR_RETRY, "another process holds the lock on '%s'",
			  paths->temporary);
		if (backoff_wait(&backoff, 0, err) < 0)
			return -1;
	}
}

static int check_version(const char *path, const char *version, struct error *err)
{
	struct object now = {0};
	int found =
		files_get(NULL, path, &(struct destination){.limit = MAX_SWAPPED_SIZE}, &now, err);
	bool same = strcmp(now.version ? now.version : VERSION_ABSENT, version) == 0;

	object_release(&now);
	if (found < 0)
		return -1;
	return same ? 0 : error_set(err, ERR_CONFLICT, "the file has changed since it was read");
}

static int write_temporary_file(int fd, const char *path, const struct http_body *body,
				struct error *err)
{
	struct stat old;

	if (ftruncate(fd, 0) < 0)
		return error_set_errno(err, "cannot write the new file");
	/* Only root may give a file away, and some file systems have no modes. */
	if (stat(path, &old) == 0) {
		int ignored = fchown(fd, geteuid() == 0 ? old.st_uid : (uid_t)-1, old.st_gid);

		(void)ignored;
		fchmod(fd, old.st_mode & 0777);
	}
	return files_write_body(fd, body, err);
}

static int replace_file(const struct file_paths *paths, const char *version,
			const struct http_body *body, struct error *err)
{
	int fd = open_temporary_file(paths, err);

	if (fd < 0)
		return -1;
	int rc = version ? check_version(paths->path, version, err) : 0;
	if (rc == 0)
		rc = write_temporary_file(fd, paths->path, body, err);
	if (rc == 0 && rename(paths->temporary, paths->path) < 0)
		rc = error_set_errno(err, "cannot rename '%s'", paths->temporary);
	if (rc < 0)
		unlink(paths->temporary);
	close(fd);
	return rc < 0 ? -1 : files_sync_directory(paths->directory, err);
}

static int files_put(struct store *store, const char *key, const char *version,
		     const struct http_body *body, struct error *err)
{
	struct file_paths paths = resolve_paths(key);
	int rc = version ? 0 : files_make_directories(paths.directory, err);

	(void)store;
	if (rc == 0)
		rc = replace_file(&paths, version, body, err);
	release_paths(&paths);
	return rc;
}

static int files_remove(struct store *store, const char *key, struct error *err)
{
	(void)store;
	if (unlink(key) < 0)
		return errno == ENOENT ? 0 : error_set_errno(err, "cannot remove the file");
	char *directory = files_get_parent_directory(key);
	int rc = files_sync_directory(directory, err);
	free(directory);
	return rc;
}

static int files_check_writable(struct store *store, const char *key, bool exists,
				struct error *err)
{
	struct file_paths paths = resolve_paths(key);
	struct statx status;
	int fd = open_temporary_file(&paths, err);
	int rc = fd < 0 ? -1 : 0;

	(void)store;
	if (fd >= 0) {
		unlink(paths.temporary);
		close(fd);
	}
	/* As with `docker run -v FILE:FILE`. */
	if (rc == 0 && exists && statx(AT_FDCWD, paths.path, 0, 0, &status) == 0 &&
	    (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
		error_set(err, ERR_FAILED, "'%s' is a mount point, which cannot be replaced", key);
		rc = error_add_hint(err, "mount its directory instead of the file");
	}
	release_paths(&paths);
	return rc;
}

struct store *store_open_files(const char *path)
{
	static const struct store_ops ops = {
		.uploads = &files_uploads,
		.get = files_get,
		.put = files_put,
		.remove = files_remove,
		.check_writable = files_check_writable,
		.list = files_list,
		.make_directory = files_make_directories,
	};
	struct store *store = xmalloc(sizeof(*store));

	*store = (struct store){.ops = &ops, .scheme = "", .path = xstrdup(path)};
	return store;
}
