/* Child processes. No shell is involved. */
#pragma once
#include "base/buf.h"
#include "base/error.h"
#include "base/list.h"

#include <stdint.h>
#include <sys/types.h>

/* Starts `argv`, searching PATH, with no signal blocked and SIGPIPE and SIGXFSZ not ignored.
 * `settings` ("NAME=VALUE"; may be NULL) override our environment. `descriptors` become the
 * child's stdin, stdout and stderr, where -1 means /dev/null. Returns the child's id, for the
 * caller to reap, or -1 with the cause alone as the message. */
MUST_CHECK pid_t subprocess_spawn(char *const *argv, const struct list *settings,
				  const int descriptors[3], struct error *err);
/* Fails unless `wait_status`, from waitpid(), is a success. `name` is the program's. */
MUST_CHECK int subprocess_check_status(const char *name, int wait_status, struct error *err);

/* Splits `line` as a shell would, by its quotes and backslashes, but expands nothing. */
MUST_CHECK int command_split(const char *line, struct list *words, struct error *err);
/* Runs `line` without a shell and collects its stdout; any status but 0 is a failure. `settings`
 * ("NAME=VALUE") go into its environment. It shares our stderr but never our stdin, which is the
 * stream. Messages name the program and not its arguments, which may be secret. */
MUST_CHECK int command_capture_output(const char *line, const struct list *settings,
				      int64_t timeout, struct buf *output, struct error *err);
