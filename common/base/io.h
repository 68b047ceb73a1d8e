/* Reading and writing descriptors. `name` is for messages: "the input", "'/etc/x'". */
#pragma once
#include "base/buf.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns the bytes read, 0 at the end, or -1. */
MUST_CHECK ssize_t io_read(int fd, void *data, size_t size, const char *name, struct error *err);
/* Appends all that is left; more than `limit` bytes is an error. */
MUST_CHECK int io_read_all(int fd, struct buf *into, size_t limit, const char *name,
			   struct error *err);
/* The same for a path. A missing file is ERR_NOT_FOUND. */
MUST_CHECK int io_read_file(const char *path, struct buf *into, size_t limit, struct error *err);
/* Writes everything. A closed pipe is ERR_READER_GONE. */
MUST_CHECK int io_write(int fd, const void *data, size_t size, const char *name, struct error *err);
/* Writes the first `size` bytes of the file `from`, which must not change afterwards. */
MUST_CHECK int io_send_file(int fd, int from, uint64_t size, const char *name, struct error *err);
/* Whether a write to stdout failed, perhaps halfway, so that nothing may follow it. */
bool io_has_stdout_failed(void);
/* Gives a pipe a large buffer, which spares both sides most context switches. */
void io_enlarge_pipe(int fd);
/* The length of the UTF-8 byte order mark that `data` starts with: 3 or 0. */
size_t get_bom_length(const char *data, size_t length);
