#include "base/spool.h"

#include "base/io.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

static const char *get_temporary_directory(void)
{
	const char *path = getenv("TMPDIR");

	return path && *path ? path : "/tmp";
}

uint64_t spool_get_free_disk_limit(void)
{
	struct statfs disk;

	/* Files in tmpfs are memory. */
	if (statfs(get_temporary_directory(), &disk) < 0 || disk.f_type == TMPFS_MAGIC)
		return SPOOL_DEFAULT_LIMIT;
	uint64_t half = (uint64_t)disk.f_bavail * (uint64_t)disk.f_frsize / 2;
	return half > SPOOL_DEFAULT_LIMIT ? half : SPOOL_DEFAULT_LIMIT;
}

static int create_unnamed_file(void)
{
	int fd = open(get_temporary_directory(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
		return fd;
	/* NFS and some container file systems have no O_TMPFILE. */
	char *path = xasprintf("%s/diffsync-XXXXXX", get_temporary_directory());
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	free(path);
	return fd;
}

int spool_write(struct spool *s, const void *data, size_t size, struct error *err)
{
	if (s->fd <= 0 && (s->fd = create_unnamed_file()) < 0) {
		error_set_errno(err, "cannot create a temporary file in '%s'",
				get_temporary_directory());
		err->kind = ERR_FAILED;
		return error_add_hint(err, "set TMPDIR to a directory that you can write to");
	}
	if (io_write(s->fd, data, size, "a temporary file", err) < 0)
		return error_add_hint(err,
				      "free disk space in '%s', or set TMPDIR to a larger disk",
				      get_temporary_directory());
	s->size += size;
	return 0;
}

int spool_read(const struct spool *s, uint64_t offset, void *data, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t got =
			pread(s->fd, (char *)data + done, size - done, (off_t)(offset + done));

		if (got == 0)
			errno = EIO;
		if (got <= 0)
			return error_set_errno(err, "cannot read a temporary file");
		done += (size_t)got;
	}
	return 0;
}

void spool_release(struct spool *s)
{
	if (s->fd > 0)
		close(s->fd);
	*s = (struct spool){0};
}
