/* SIGINT and SIGTERM as an ordinary error, for tools that have remote work to cancel. */
#pragma once
#include "base/error.h"

#include <stdint.h>

/* Catches the first such signal from now on; a second one kills at once. */
void interrupt_catch(void);
/* Returns -1 with ERR_INTERRUPTED once a signal has been caught. Any thread may ask. */
MUST_CHECK int interrupt_check(struct error *err);
/* Between these calls, a blocked write in any thread returns early once a signal has been caught.
 * They preserve errno. */
void interrupt_begin_write(void);
void interrupt_end_write(void);
/* Interrupts this process as SIGTERM would, so that one thread's failure ends the others' waits.
 * A blocked write still completes, so that an abort marker can follow it. */
void interrupt_raise(void);
/* Forgets the signal, so that the clean-up which follows it can make requests. */
void interrupt_reset(void);
/* Waits until `fd` has one of the poll() `events`. Returns 1, or 0 after `timeout_ms`
 * (-1 for never), or -1 if interrupted. A negative `fd` is never ready. */
MUST_CHECK int interrupt_wait(int fd, short events, int timeout_ms, struct error *err);
MUST_CHECK int interrupt_sleep(int64_t micros, struct error *err);
