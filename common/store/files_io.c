/* Durable writes of files and directories, for both puts and uploads. */
#include "base/io.h"
#include "base/memory.h"
#include "store/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

char *files_get_parent_directory(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? xstrndup(path, MAX((size_t)(slash - path), 1)) : xstrdup(".");
}

static int write_block(void *fd, const char *data, size_t length, struct error *err)
{
	return io_write(*(int *)fd, data, length, "the new file", err);
}

int files_write_body(int fd, const struct http_body *body, struct error *err)
{
	if (http_body_visit(body, write_block, &fd, err) < 0)
		return -1;
	return fsync(fd) < 0 ? error_set_errno(err, "cannot write the new file") : 0;
}

int files_sync_directory(const char *directory, struct error *err)
{
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* EINVAL: this file system has nothing to flush for a directory. */
	int rc = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)
			 ? 0
			 : error_set_errno(err, "cannot flush the directory '%s'", directory);

	if (fd >= 0)
		close(fd);
	return rc;
}

int files_make_directories(const char *directory, struct error *err)
{
	int rc = 0;

	for (const char *end = directory; rc == 0 && *end;) {
		end = strchrnul(end + 1, '/');
		char *step = xstrndup(directory, (size_t)(end - directory));
		char *parent = files_get_parent_directory(step);

		if (mkdir(step, 0777) == 0)
			rc = files_sync_directory(parent, err);
		else if (errno != EEXIST)
			rc = error_set_errno(err, "cannot create the directory '%s'", step);
		free(parent);
		free(step);
	}
	return rc;
}
