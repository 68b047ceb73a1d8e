#include "stream/stage.h"

#include "base/io.h"
#include "cli/log.h"
#include "protocol/marker.h"

#include <unistd.h>

static size_t abort_size;

void stage_pad_abort(int fd, size_t size)
{
	if (fd == STDOUT_FILENO)
		abort_size = size;
}

int stage_exit(const struct cli_tool *tool, int rc, const struct error *err)
{
	int status = cli_exit(tool, rc, err);

	if (status == 0 || isatty(STDOUT_FILENO) || io_has_stdout_failed())
		return status;
	struct buf line = {0};
	struct error unsent;
	json_t *marker = marker_new(DOCUMENT_ABORT);
	json_object_set_new(marker, "status", json_integer(status));
	buf_add_json(&line, marker);
	json_decref(marker);
	while (line.length + 1 < abort_size)
		buf_add_char(&line, ' ');
	buf_add_char(&line, '\n');
	if (io_write(STDOUT_FILENO, line.data, line.length, "the output", &unsent) < 0)
		log_verbose("no abort marker was sent: %s", unsent.message);
	buf_release(&line);
	return status;
}
