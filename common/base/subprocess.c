#include "base/subprocess.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/io.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define WHITESPACE " \t\r\n"
#define MAX_OUTPUT_SIZE MIB

/* Returns where the word ends, or NULL if a quote stays open. */
static const char *parse_word(const char *p, struct buf *word)
{
	char quote = 0;

	for (; *p && (quote || !strchr(WHITESPACE, *p)); p++) {
		if (*p == quote)
			quote = 0;
		else if (!quote && (*p == '"' || *p == '\''))
			quote = *p;
		else if (*p == '\\' && p[1] && (!quote || (quote == '"' && strchr("\"\\", p[1]))))
			buf_add_char(word, *++p);
		else
			buf_add_char(word, *p);
	}
	return quote ? NULL : p;
}

int command_split(const char *line, struct list *words, struct error *err)
{
	struct buf word = {0};

	while (line && *(line += strspn(line, WHITESPACE))) {
		word.length = 0;
		line = parse_word(line, &word);
		list_append(words, buf_get_text(&word));
	}
	buf_release(&word);
	if (!line)
		return error_set(err, ERR_FAILED, "the command has a quote that is not closed");
	return words->count ? 0 : error_set(err, ERR_FAILED, "the command is empty");
}

static bool is_overridden(const char *setting, const struct list *settings)
{
	for (size_t i = 0; i < settings->count; i++)
		if (strncmp(setting, settings->items[i], strcspn(setting, "=") + 1) == 0)
			return true;
	return false;
}

/* `settings`, then the variables of ours that they do not override, then NULL. */
static char **build_environment(const struct list *settings)
{
	size_t count = 0, inherited_count = 0;

	while (environ[inherited_count])
		inherited_count++;
	char **vector = xcalloc(settings->count + inherited_count + 1, sizeof(*vector));
	for (size_t i = 0; i < settings->count; i++)
		vector[count++] = settings->items[i];
	for (size_t i = 0; i < inherited_count; i++)
		if (!is_overridden(environ[i], settings))
			vector[count++] = environ[i];
	return vector;
}

pid_t subprocess_spawn(char *const *argv, const struct list *settings, const int descriptors[3],
		       struct error *err)
{
	char **envp = build_environment(settings ? settings : &(struct list){0});
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (descriptors[fd] < 0)
			posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
		else if (descriptors[fd] != fd || fcntl(fd, F_GETFD) == FD_CLOEXEC)
			posix_spawn_file_actions_adddup2(&actions, descriptors[fd], fd);
	}
	/* Our threads block signals and we ignore two; the child would inherit both. */
	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	int error_number = posix_spawnp(&child, argv[0], &actions, &attributes, argv, envp);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	free(envp);
	return error_number ? error_set(err, ERR_FAILED, "%s", strerror(error_number)) : child;
}

int subprocess_check_status(const char *name, int wait_status, struct error *err)
{
	if (wait_status == 0)
		return 0;
	if (WIFSIGNALED(wait_status))
		return error_set(err, ERR_FAILED, "'%s' was killed by signal %d", name,
				 WTERMSIG(wait_status));
	return error_set(err, ERR_FAILED, "'%s' exited with status %d", name,
			 WEXITSTATUS(wait_status));
}

static int wait_for_output(int64_t deadline, int fd, int timeout_ms, struct error *err)
{
	if (time_get_monotonic() > deadline)
		return error_set(err, ERR_FAILED, "the process did not finish in time");
	return interrupt_wait(fd, POLLIN, timeout_ms, err);
}

/* Reads until the child has exited, which a daemon that it leaves behind cannot delay. */
static int collect_output(pid_t child, int fd, int64_t deadline, struct buf *output, int *status,
			  struct error *err)
{
	int timeout_ms = 50;

	for (bool has_exited = false;;) {
		int ready = wait_for_output(deadline, fd, has_exited ? 0 : timeout_ms, err);
		ssize_t got = ready;

		if (ready > 0)
			got = io_read(fd, buf_reserve(output, KIB), KIB, "the output", err);
		if (got > 0 && (output->length += (size_t)got) > MAX_OUTPUT_SIZE)
			got = error_set(err, ERR_FAILED, "the output is over 1 MiB");
		if (got < 0 && !has_exited) {
			kill(child, SIGKILL);
			waitpid(child, NULL, 0);
		}
		if (got < 0 || (got == 0 && has_exited))
			return (int)got;
		if (got == 0 && ready) {
			fd = -1;
			timeout_ms = 1;
		}
		has_exited = has_exited || waitpid(child, status, WNOHANG) == child;
	}
}

static int run_command(const struct list *words, const struct list *settings, int64_t timeout,
		       struct buf *output, struct error *err)
{
	int ends[2], status = 0, rc = -1;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set_errno(err, "cannot make a pipe");
	char **argv = xcalloc(words->count + 1, sizeof(*argv));
	memcpy(argv, words->items, words->count * sizeof(*argv));
	pid_t child = subprocess_spawn(argv, settings, (int[]){-1, ends[1], STDERR_FILENO}, err);
	free(argv);
	close(ends[1]);
	if (child > 0)
		rc = collect_output(child, ends[0], time_get_monotonic() + timeout, output, &status,
				    err);
	close(ends[0]);
	if (rc < 0)
		return error_wrap(err, "'%s' failed", words->items[0]);
	return subprocess_check_status(words->items[0], status, err);
}

int command_capture_output(const char *line, const struct list *settings, int64_t timeout,
			   struct buf *output, struct error *err)
{
	struct list words = {0};
	int rc = command_split(line, &words, err);

	if (rc == 0 && words.count)
		rc = run_command(&words, settings, timeout, output, err);
	list_release(&words);
	return rc;
}
