#include "db/socket.h"

#include "base/calendar.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#define LOW_WATER_MARK_MILLISECONDS 2

/* A Unix socket has none of TCP's options, and needs none. */
static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

void socket_enable_keepalive(int fd)
{
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

void socket_wait_for_low_water_mark(int fd)
{
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)LOW_WATER_MARK_BYTES);
	poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LOW_WATER_MARK_MILLISECONDS);
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}

int error_set_read_timeout(struct error *err, int64_t timeout)
{
	error_set(err, ERR_RETRY, "the server has sent nothing for %g seconds",
		  (double)timeout / SECOND);
	return error_add_hint(err,
			      "if the query is only slow, or waits for a lock, raise --timeout");
}
