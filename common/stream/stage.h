/* How a stage of a pipeline ends. */
#pragma once
#include "cli/cli.h"

/* cli_exit() for a tool whose stdout is a stream: a failure also sends an abort marker. */
int stage_exit(const struct cli_tool *tool, int rc, const struct error *err);
/* Pads an abort marker to `size` bytes from now on, if `fd` is stdout. */
void stage_pad_abort(int fd, size_t size);
