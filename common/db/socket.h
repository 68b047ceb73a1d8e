/* What both drivers do to their server's socket. */
#pragma once
#include "base/error.h"

#include <stdint.h>

#define CONNECT_SECONDS 30
/* A peer that has vanished is noticed after about two minutes. */
#define KEEPALIVE_IDLE_SECONDS 60
#define KEEPALIVE_INTERVAL_SECONDS 10
#define KEEPALIVE_PROBES 6

#define LOW_WATER_MARK_BYTES (256 * KIB)

void socket_enable_keepalive(int fd);
/* Waits briefly for LOW_WATER_MARK_BYTES to arrive. A server sends a few KiB at a time, and waking
 * for each packet costs both sides more than the rows do. */
void socket_wait_for_low_water_mark(int fd);
/* ERR_RETRY for a server that has sent nothing for `timeout`. Returns -1. */
int error_set_read_timeout(struct error *err, int64_t timeout);
