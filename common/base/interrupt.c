#include "base/interrupt.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define TIMER_SIGNAL SIGURG
#define TIMER_NANOSECONDS 250000000

static atomic_int caught;
/* Readable once a signal has come, which wakes every waiting thread without a race. */
static int wakeup = -1;

/* A blocking write cannot poll `wakeup`, and a signal interrupts only one thread, once. So after a
 * signal this timer repeats TIMER_SIGNAL, which only a thread in such a write has unblocked. */
static timer_t write_timer;
static bool has_write_timer;

static void set_caught(int number)
{
	uint64_t one = 1;

	caught = number;
	ssize_t ignored = write(wakeup, &one, sizeof(one));
	(void)ignored;
}

static void note_signal(int number)
{
	static const struct itimerspec period = {.it_interval.tv_nsec = TIMER_NANOSECONDS,
						 .it_value.tv_nsec = TIMER_NANOSECONDS};
	int saved = errno;

	set_caught(number);
	if (has_write_timer)
		timer_settime(write_timer, 0, &period, NULL);
	errno = saved;
}

static void handle_timer_signal(int number)
{
	(void)number;
}

static void mask_timer_signal(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, TIMER_SIGNAL);
	pthread_sigmask(how, &signals, NULL);
}

static void create_write_timer(void)
{
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TIMER_SIGNAL};

	mask_timer_signal(SIG_BLOCK);
	sigaction(TIMER_SIGNAL, &(struct sigaction){.sa_handler = handle_timer_signal}, NULL);
	has_write_timer = timer_create(CLOCK_MONOTONIC, &event, &write_timer) == 0;
}

void interrupt_begin_write(void)
{
	if (has_write_timer)
		mask_timer_signal(SIG_UNBLOCK);
}

void interrupt_end_write(void)
{
	if (has_write_timer)
		mask_timer_signal(SIG_BLOCK);
}

static void catch_unless_ignored(int number)
{
	struct sigaction action = {.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND};
	struct sigaction before;

	/* A shell ignores SIGINT for its background jobs, and means it. */
	if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

void interrupt_catch(void)
{
	if (wakeup >= 0)
		return;
	wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	create_write_timer();
	catch_unless_ignored(SIGINT);
	catch_unless_ignored(SIGTERM);
}

int interrupt_check(struct error *err)
{
	int number = caught;

	if (!number)
		return 0;
	error_set(err, ERR_INTERRUPTED, "stopped by %s", number == SIGINT ? "SIGINT" : "SIGTERM");
	err->status = 128 + number;
	return -1;
}

void interrupt_raise(void)
{
	set_caught(SIGTERM);
}

void interrupt_reset(void)
{
	eventfd_t count;

	caught = 0;
	eventfd_read(wakeup, &count);
}

int interrupt_wait(int fd, short events, int timeout_ms, struct error *err)
{
	struct pollfd fds[] = {{.fd = fd, .events = events}, {.fd = wakeup, .events = POLLIN}};
	int ready;

	do {
		ready = poll(fds, 2, timeout_ms);
		if (interrupt_check(err) < 0)
			return -1;
	} while (ready < 0 && errno == EINTR);
	return ready < 0 ? error_set_errno(err, "cannot wait") : fds[0].revents != 0;
}

int interrupt_sleep(int64_t micros, struct error *err)
{
	return interrupt_wait(-1, 0, (int)((micros + 999) / 1000), err);
}
