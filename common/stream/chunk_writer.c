#include "stream/chunks.h"

#include "base/calendar.h"
#include "base/io.h"
#include "stream/stage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_MEMBER_SIZE (8 * GIB - 1)

static const char zeros[2 * TAR_BLOCK];

static int write_bytes(const struct chunk_writer *w, const void *data, size_t size,
		       struct error *err)
{
	return io_write(w->fd, data, size, "the output", err);
}

static int send_member(const struct chunk_writer *w, const char *name, uint64_t rows,
		       const struct spool *spool, const struct buf *rest, struct error *err)
{
	uint64_t size = spool->size + rest->length;
	struct buf headers = {0};

	tar_add_headers(&headers, name, size, rows, w->header->started / SECOND);
	int rc = write_bytes(w, headers.data, headers.length, err);
	buf_release(&headers);
	if (rc < 0 || io_send_file(w->fd, spool->fd, spool->size, "the output", err) < 0 ||
	    write_bytes(w, rest->data, rest->length, err) < 0)
		return -1;
	return write_bytes(w, zeros, tar_get_padding(size), err);
}

/* Takes ownership of `marker`. */
static int send_marker(const struct chunk_writer *w, const char *name, json_t *marker,
		       struct error *err)
{
	struct buf line = {0};

	buf_add_json(&line, marker);
	buf_add_char(&line, '\n');
	int rc = send_member(w, name, 0, &(struct spool){0}, &line, err);
	buf_release(&line);
	json_decref(marker);
	return rc;
}

int chunk_writer_begin(struct chunk_writer *w, const struct header *header, struct error *err)
{
	struct stat output;

	w->header = header;
	w->is_seekable = fstat(w->fd, &output) == 0 && S_ISREG(output.st_mode) &&
			 !(fcntl(w->fd, F_GETFL) & O_APPEND);
	io_enlarge_pipe(w->fd);
	/* tar ignores a partial block, but not an invalid one. */
	stage_pad_abort(w->fd, TAR_BLOCK);
	return send_marker(w, CHUNKS_BEGIN_NAME, header_to_marker(header, STREAM_CHUNKS), err);
}

int chunk_writer_add(struct chunk_writer *w, const char *name, uint64_t rows,
		     const struct spool *spool, const struct buf *rest, struct error *err)
{
	w->files++;
	w->bytes += spool->size + rest->length;
	return send_member(w, name, rows, spool, rest, err);
}

int chunk_writer_open(struct chunk_writer *w, const char *name, struct error *err)
{
	struct buf headers = {0};

	tar_add_headers(&headers, name, MAX_MEMBER_SIZE, 1, w->header->started / SECOND);
	w->header_offset = lseek(w->fd, 0, SEEK_CUR);
	int rc = write_bytes(w, headers.data, headers.length, err);
	buf_release(&headers);
	return rc;
}

int chunk_writer_close(struct chunk_writer *w, const char *name, uint64_t rows, uint64_t size,
		       struct error *err)
{
	struct buf headers = {0};

	w->files++;
	w->bytes += size;
	tar_add_headers(&headers, name, size, rows, w->header->started / SECOND);
	int rc = pwrite(w->fd, headers.data, headers.length, w->header_offset) ==
				 (ssize_t)headers.length
			 ? write_bytes(w, zeros, tar_get_padding(size), err)
			 : error_set_errno(err, "cannot write the output");
	buf_release(&headers);
	return rc;
}

int chunk_writer_finish(struct chunk_writer *w, const struct trailer *trailer, struct error *err)
{
	json_t *marker = trailer_to_marker(trailer, w->header);

	json_object_set_new(marker, "files", json_integer((json_int_t)w->files));
	json_object_set_new(marker, "bytes", json_integer((json_int_t)w->bytes));
	if (send_marker(w, CHUNKS_END_NAME, marker, err) < 0)
		return -1;
	return write_bytes(w, zeros, sizeof(zeros), err);
}
