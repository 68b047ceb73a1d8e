/* A row stream through the reader and the NDJSON writer. What comes out must be JSON. */
#include "format/json/json_text.h"
#include "format/json/ndjson.h"
#include "protocol/receipt.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_json_lines(const struct buf *out)
{
	struct buf ignored = {0};
	struct error err;

	for (const char *line = out->data, *end; line < out->data + out->length; line = end + 1) {
		end = rawmemchr(line, '\n');
		/* A record adds one level to a value that may already be at the limit. */
		if (json_minify(&ignored, line, (size_t)(end - line), &err) < 0 &&
		    !strstr(err.message, "deep"))
			abort();
	}
	buf_release(&ignored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ndjson_options options = {.inline_json = size & 1, .omit_nulls = size & 2};
	int fd = memfd_create("input", 0);
	struct error err = {0};
	struct lines rows = {0};
	struct buf out = {0};

	json_decref(document_parse((const char *)data, size, STREAM_STATE, &err));
	if (pwrite(fd, data, size, 0) != (ssize_t)size)
		abort();
	struct reader *in = reader_open(fd, STREAM_ROWS, &err);
	struct ndjson *converter = in ? ndjson_new(reader_get_header(in), &options) : NULL;
	while (in && reader_read_lines(in, &rows, 64, &err) > 0 &&
	       ndjson_convert(converter, &rows, &out, &err) == 0)
		continue;
	if (out.length)
		require_json_lines(&out);
	ndjson_free(converter);
	reader_free(in);
	buf_release(&rows.text);
	buf_release(&out);
	close(fd);
	return 0;
}
