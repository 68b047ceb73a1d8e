#include "stream/writer.h"

#include "base/io.h"

int writer_begin(struct writer *w, const struct header *header, enum stream_kind kind,
		 struct error *err)
{
	json_t *marker = header_to_marker(header, kind);

	w->header = header;
	io_enlarge_pipe(w->fd);
	int rc = marker_write(w->fd, marker, err);
	json_decref(marker);
	return rc;
}

int writer_send(struct writer *w, struct buf *lines, size_t count, struct error *err)
{
	size_t length = lines->length;

	w->rows += count;
	lines->length = 0;
	return io_write(w->fd, lines->data, length, "the output", err);
}

int writer_flush(struct writer *w, struct error *err)
{
	return writer_send(w, &w->pending, 0, err);
}

int writer_finish(struct writer *w, const struct trailer *trailer, struct error *err)
{
	if (writer_flush(w, err) < 0)
		return -1;
	if (!w->header)
		return 0;
	struct trailer counted = *trailer;
	counted.rows = w->rows;
	json_t *marker = trailer_to_marker(&counted, w->header);
	int rc = marker_write(w->fd, marker, err);
	json_decref(marker);
	return rc;
}

void writer_release(struct writer *w)
{
	buf_release(&w->pending);
}
