#include "child.h"

#include "base/io.h"
#include "base/subprocess.h"
#include "base/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* When jq fails on a record it says so, drops it and goes on; its status is that of the last. */
#define JQ_ERROR "jq: error (at "

/* Ends with the child, and not with its stderr, which a daemon that it started may keep open. */
static void *relay_messages(void *child)
{
	struct child *c = child;
	struct pollfd watched[] = {{c->messages, POLLIN, 0}, {c->ended[0], POLLIN, 0}};
	char text[4 * KIB];
	size_t matched = 0;

	for (;;) {
		if (poll(watched, ARRAY_LENGTH(watched), -1) < 0 && errno == EINTR)
			continue;
		ssize_t got = watched[0].revents ? read(c->messages, text, sizeof(text)) : 0;
		if (got <= 0)
			break;
		fwrite(text, 1, (size_t)got, stderr);
		for (ssize_t i = 0; i < got && JQ_ERROR[matched]; i++)
			matched = text[i] == JQ_ERROR[matched] ? matched + 1 : text[i] == *JQ_ERROR;
	}
	c->dropped_records = !JQ_ERROR[matched];
	return NULL;
}

static void finish_relay(struct child *c)
{
	close(c->ended[1]);
	pthread_join(c->relay, NULL);
}

int child_start(struct child *c, char *const *argv, struct error *err)
{
	int in[2], out[2], messages[2];

	if (pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0 ||
	    pipe2(messages, O_CLOEXEC) < 0 || pipe2(c->ended, O_CLOEXEC) < 0)
		return error_set_errno(err, "cannot make a pipe");
	c->name = argv[0];
	c->input = in[1];
	c->unread = in[0];
	c->output = out[0];
	c->messages = messages[0];
	io_enlarge_pipe(c->input);
	io_enlarge_pipe(c->output);
	signal(SIGCHLD, SIG_DFL); /* if it were ignored, the status would be lost */
	c->pid = subprocess_spawn(argv, NULL, (int[]){in[0], out[1], messages[1]}, err);
	close(out[1]);
	close(messages[1]);
	if (c->pid > 0)
		return thread_start(&c->relay, relay_messages, c, err);
	error_wrap(err, "cannot run '%s'", c->name);
	return strchr(c->name, ' ')
		       ? error_add_hint(err, "for a shell command, write -- sh -c '...'")
		       : -1;
}

int child_wait(struct child *c, struct error *err)
{
	int status;

	while (waitpid(c->pid, &status, 0) < 0)
		if (errno != EINTR)
			return error_set_errno(err, "cannot wait for '%s'", c->name);
	finish_relay(c);
	if (status == 0 && !c->dropped_records)
		return 0;
	if (status == 0) {
		error_set(err, ERR_FAILED, "jq failed on some records, and left them out");
		return error_add_hint(err,
				      "fix the filter; to drop such records, write 'try (...)'");
	}
	if (subprocess_check_status(c->name, status, err) < 0 && strcmp(c->name, "grep") == 0 &&
	    WEXITSTATUS(status) == 1)
		error_add_hint(err, "grep does so when nothing matches; awk '/PATTERN/' does not");
	return -1;
}

void child_kill(struct child *c)
{
	kill(c->pid, SIGKILL);
	waitpid(c->pid, NULL, 0);
	finish_relay(c);
}

int child_check_all_read(struct child *c, struct error *err)
{
	char byte;
	ssize_t got = io_read(c->unread, &byte, 1, "a pipe", err);

	if (got <= 0)
		return (int)got;
	error_set(err, ERR_FAILED, "'%s' ended before it had read all the records", c->name);
	return error_add_hint(err, "a filter must read its standard input to the end");
}
