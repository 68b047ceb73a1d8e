#include "base/io.h"

#include "base/interrupt.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/sendfile.h>
#include <unistd.h>

static atomic_bool stdout_is_torn;

ssize_t io_read(int fd, void *data, size_t size, const char *name, struct error *err)
{
	for (;;) {
		if (interrupt_wait(fd, POLLIN, -1, err) < 0)
			return -1;
		ssize_t got = read(fd, data, size);
		if (got >= 0)
			return got;
		if (errno != EINTR && errno != EAGAIN)
			return error_set_errno(err, "cannot read %s", name);
	}
}

int io_read_all(int fd, struct buf *into, size_t limit, const char *name, struct error *err)
{
	ssize_t got;

	while ((got = io_read(fd, buf_reserve(into, 64 * KIB), 64 * KIB, name, err)) > 0) {
		into->length += (size_t)got;
		if (into->length > limit)
			return error_set(err, ERR_FAILED, "%s is longer than %zu bytes", name,
					 limit);
	}
	return (int)got;
}

int io_read_file(const char *path, struct buf *into, size_t limit, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_set_errno(err, "cannot open '%s'", path);
	char *name = xasprintf("'%s'", path);
	int rc = io_read_all(fd, into, limit, name, err);
	free(name);
	close(fd);
	return rc;
}

/* Classifies a short or failed write. Returns 0 if writing should go on. */
static int check_short_write(int fd, ssize_t wrote, const char *name, struct error *err)
{
	int rc;

	if (wrote >= 0 || errno == EINTR || errno == EAGAIN)
		rc = interrupt_wait(fd, POLLOUT, -1, err) < 0 ? -1 : 0;
	else if (errno == EPIPE)
		rc = error_set(err, ERR_READER_GONE, "the next stage has stopped reading");
	else
		rc = error_set_errno(err, "cannot write %s", name);
	if (rc < 0 && fd == STDOUT_FILENO)
		stdout_is_torn = true;
	return rc;
}

int io_write(int fd, const void *data, size_t size, const char *name, struct error *err)
{
	for (size_t done = 0; done < size;) {
		interrupt_begin_write();
		ssize_t wrote = write(fd, (const char *)data + done, size - done);
		interrupt_end_write();

		done += wrote > 0 ? (size_t)wrote : 0;
		if (done < size && check_short_write(fd, wrote, name, err) < 0)
			return -1;
	}
	return 0;
}

static int copy_file(int fd, int from, off_t done, off_t size, const char *name, struct error *err)
{
	char block[64 * KIB];

	while (done < size) {
		size_t left = (size_t)(size - done);
		ssize_t got = pread(from, block, MIN(left, sizeof(block)), done);

		if (got <= 0)
			return error_set_errno(err, "cannot read a temporary file");
		if (io_write(fd, block, (size_t)got, name, err) < 0)
			return -1;
		done += got;
	}
	return 0;
}

int io_send_file(int fd, int from, uint64_t size, const char *name, struct error *err)
{
	for (off_t done = 0; (uint64_t)done < size;) {
		interrupt_begin_write();
		ssize_t wrote = sendfile(fd, from, &done, size - (uint64_t)done);
		interrupt_end_write();

		/* sendfile() rejects a file that was opened by `>>`. */
		if (wrote == 0 || (wrote < 0 && errno == EINVAL))
			return copy_file(fd, from, done, (off_t)size, name, err);
		if ((uint64_t)done < size && check_short_write(fd, wrote, name, err) < 0)
			return -1;
	}
	return 0;
}

bool io_has_stdout_failed(void)
{
	return stdout_is_torn;
}

void io_enlarge_pipe(int fd)
{
	fcntl(fd, F_SETPIPE_SZ, (int)MIB);
}

size_t get_bom_length(const char *data, size_t length)
{
	return length >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}
