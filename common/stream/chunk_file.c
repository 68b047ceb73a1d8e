#include "stream/chunk_file.h"

#include "base/io.h"
#include "base/memory.h"

#include <inttypes.h>
#include <unistd.h>

#define INITIAL_SIZE (8 * MIB) /* up to this, a file never touches the disk */
#define WRITE_SIZE (64 * KIB)

uint64_t chunk_file_get_target_size(const struct chunk_file *f)
{
	bool grows = !f->directory[0] && f->out->files < 16;
	uint64_t grown = grows ? (uint64_t)INITIAL_SIZE << f->out->files : UINT64_MAX;

	return MIN(grown, f->max_size);
}

static char *format_file_name(const struct chunk_file *f)
{
	return xasprintf("%spart-%05" PRIu64 "%s", f->directory, f->out->files, f->extension);
}

static int spill_bytes(struct chunk_file *f, const void *data, size_t size, struct error *err)
{
	if (!f->out->is_seekable || f->directory[0])
		return spool_write(&f->spool, data, size, err);
	if (size > 0 && f->written == 0) {
		char *name = format_file_name(f);
		int rc = chunk_writer_open(f->out, name, err);

		free(name);
		if (rc < 0)
			return -1;
	}
	f->written += size;
	return io_write(f->out->fd, data, size, "the output", err);
}

int chunk_file_add(struct chunk_file *f, const void *data, size_t size, struct error *err)
{
	size_t buffered = f->buffer.length;

	if (buffered + size <= (f->written + f->spool.size ? WRITE_SIZE : INITIAL_SIZE)) {
		buf_add(&f->buffer, data, size);
		return 0;
	}
	f->buffer.length = 0;
	return spill_bytes(f, f->buffer.data, buffered, err) < 0 ? -1
								 : spill_bytes(f, data, size, err);
}

int chunk_file_send(struct chunk_file *f, struct error *err)
{
	char *name = format_file_name(f);
	int rc;

	if (f->written == 0)
		rc = chunk_writer_add(f->out, name, f->rows, &f->spool, &f->buffer, err);
	else if ((rc = spill_bytes(f, f->buffer.data, f->buffer.length, err)) == 0)
		rc = chunk_writer_close(f->out, name, f->rows, f->written, err);
	free(name);
	spool_release(&f->spool);
	f->buffer.length = 0;
	f->rows = f->written = 0;
	return rc;
}

void chunk_file_release(struct chunk_file *f)
{
	spool_release(&f->spool);
	buf_release(&f->buffer);
}
