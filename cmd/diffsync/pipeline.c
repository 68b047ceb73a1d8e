#include "pipeline.h"

#include "base/interrupt.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/subprocess.h"
#include "cli/cli.h"
#include "cli/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_OUTPUT_SIZE (256 * MIB)
#define READ_SIZE (4 * KIB)

struct running_pipeline {
	const struct pipeline *pipeline;
	pid_t processes[MAX_STAGE_COUNT];
	size_t process_count;
	log_entry_handler *handle_entry;
	void *context;
};

void pipeline_add_stage(struct pipeline *pipeline, const char *tool)
{
	list_append(&pipeline->stages[pipeline->stage_count++], tool);
}

void pipeline_add_operand(struct pipeline *pipeline, const char *operand)
{
	/* Only a relative path can start with a dash. */
	char *word = xasprintf("%s%s", *operand == '-' ? "./" : "", operand);

	list_append(&pipeline->stages[pipeline->stage_count - 1], word);
	free(word);
}

void pipeline_add_option(struct pipeline *pipeline, const char *name, const char *value)
{
	struct list *words = &pipeline->stages[pipeline->stage_count - 1];
	bool is_joined = value && strncmp(value, "--", 2) == 0;
	char *word = is_joined ? xasprintf("--%s=%s", name, value) : xasprintf("--%s", name);

	list_append(words, word);
	if (value && !is_joined)
		list_append(words, value);
	free(word);
}

void buf_add_shell_word(struct buf *text, const char *word)
{
	static const char unquoted[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:=,@%+-";

	if (*word && !word[strspn(word, unquoted)]) {
		buf_add_text(text, word);
		return;
	}
	buf_add_char(text, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			buf_add_text(text, "'\\'");
		buf_add_char(text, *word);
	}
	buf_add_char(text, '\'');
}

void pipeline_format(const struct pipeline *pipeline, struct buf *text)
{
	for (size_t i = 0; i < pipeline->stage_count; i++) {
		buf_add_text(text, i ? " | " : "");
		for (size_t j = 0; j < pipeline->stages[i].count; j++) {
			buf_add_text(text, j ? " " : "");
			buf_add_shell_word(text, pipeline->stages[i].items[j]);
		}
	}
}

void pipeline_release(struct pipeline *pipeline)
{
	while (pipeline->stage_count)
		list_release(&pipeline->stages[--pipeline->stage_count]);
}

/* The filters beside this program, whatever PATH says. To free. */
static char *find_tool_path(const char *tool)
{
	char *program = realpath("/proc/self/exe", NULL);

	if (!program)
		return xstrdup(tool);
	char *path = xasprintf("%.*s/%s", (int)(strrchr(program, '/') - program), program, tool);
	free(program);
	return path;
}

static int spawn_stage(struct running_pipeline *running, int input, int output, int log,
		       struct error *err)
{
	const struct list *stage = &running->pipeline->stages[running->process_count];
	char *path = find_tool_path(stage->items[0]);
	char **argv = xcalloc(stage->count + 3, sizeof(*argv));
	char parent_id[sizeof(PARENT_ID_VARIABLE "=-2147483648")];
	struct list settings = {0};
	size_t count = 0;

	argv[count++] = path;
	argv[count++] = "--log-format=json";
	if (log_is_verbose())
		argv[count++] = "--verbose";
	for (size_t i = 1; i < stage->count; i++)
		argv[count++] = stage->items[i];
	snprintf(parent_id, sizeof(parent_id), PARENT_ID_VARIABLE "=%d", (int)getpid());
	list_append(&settings, parent_id);
	pid_t process = subprocess_spawn(argv, &settings, (int[]){input, output, log}, err);
	list_release(&settings);
	free(argv);
	free(path);
	if (process < 0)
		return error_wrap(err, "cannot start %s", stage->items[0]);
	running->processes[running->process_count++] = process;
	return 0;
}

static int spawn_stages(struct running_pipeline *running, int output, int log, struct error *err)
{
	int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int rc = input < 0 ? error_set_errno(err, "cannot open /dev/null") : 0;

	while (rc == 0 && running->process_count + 1 < running->pipeline->stage_count) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0) {
			rc = error_set_errno(err, "cannot make a pipe");
			break;
		}
		rc = spawn_stage(running, input, ends[1], log, err);
		close(input);
		close(ends[1]);
		input = ends[0];
	}
	if (rc == 0)
		rc = spawn_stage(running, input, output, log, err);
	close(input);
	return rc;
}

static void emit_entry(const struct running_pipeline *running, json_t *entry)
{
	if (running->handle_entry)
		running->handle_entry(running->context, entry);
	json_decref(entry);
}

/* A library, a sanitizer or a credential helper may write plain text. */
static void handle_log_line(const struct running_pipeline *running, const char *line)
{
	json_t *entry = json_loads(line, 0, NULL);

	if (!json_get_text(entry, "level")) {
		json_decref(entry);
		entry = json_pack("{ss so}", "level", "note", "message",
				  json_make_lossy_string(line));
	}
	emit_entry(running, entry);
}

/* Ends when every stage has closed its stderr. */
static int read_log(const struct running_pipeline *running, int fd, struct error *err)
{
	struct buf text = {0};
	ssize_t size;

	while ((size = interrupt_wait(fd, POLLIN, -1, err)) > 0 &&
	       (size = io_read(fd, buf_reserve(&text, READ_SIZE), READ_SIZE, "a stage's messages",
			       err)) > 0) {
		text.length += (size_t)size;
		for (char *end; (end = memchr(text.data, '\n', text.length));) {
			*end = '\0';
			handle_log_line(running, text.data);
			buf_drop_front(&text, (size_t)(end + 1 - text.data));
		}
	}
	buf_release(&text);
	return size < 0 ? -1 : 0;
}

/* Returns the last stage's status. A stage that was killed could not say so itself. */
static int wait_for_stages(const struct running_pipeline *running, bool is_stopping)
{
	int status = 0;

	for (size_t i = 0; is_stopping && i < running->process_count; i++)
		kill(running->processes[i], SIGTERM);
	for (size_t i = 0; i < running->process_count; i++) {
		while (waitpid(running->processes[i], &status, 0) < 0 && errno == EINTR)
			continue;
		if (WIFSIGNALED(status) && !is_stopping)
			emit_entry(running,
				   json_pack("{ss so}", "level", "error", "message",
					     json_sprintf("%s was killed by signal %d",
							  running->pipeline->stages[i].items[0],
							  WTERMSIG(status))));
	}
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run_stages(struct running_pipeline *running, int output, struct error *err)
{
	int log[2];

	if (interrupt_check(err) < 0)
		return -1;
	if (pipe2(log, O_CLOEXEC) < 0)
		return error_set_errno(err, "cannot make a pipe");
	int rc = spawn_stages(running, output, log[1], err);
	close(log[1]);
	if (rc == 0)
		rc = read_log(running, log[0], err);
	close(log[0]);
	int status = wait_for_stages(running, rc < 0);
	return rc < 0 ? -1 : status;
}

int pipeline_run(const struct pipeline *pipeline, struct buf *output,
		 log_entry_handler *handle_entry, void *context, struct error *err)
{
	struct running_pipeline running = {pipeline, .handle_entry = handle_entry,
					   .context = context};
	int fd = memfd_create("output", MFD_CLOEXEC);

	if (fd < 0)
		return error_set_errno(err, "cannot make a buffer for a pipeline's output");
	int status = run_stages(&running, fd, err);
	lseek(fd, 0, SEEK_SET);
	if (status >= 0 && io_read_all(fd, output, MAX_OUTPUT_SIZE, "a pipeline's output", err) < 0)
		status = -1;
	close(fd);
	return status;
}

int pipeline_capture_tool(const char *tool, const char *argument, struct buf *output,
			  struct error *err)
{
	struct pipeline pipeline = {0};

	pipeline_add_stage(&pipeline, tool);
	list_append(&pipeline.stages[0], argument);
	int status = pipeline_run(&pipeline, output, NULL, NULL, err);
	pipeline_release(&pipeline);
	if (status == 0)
		return 0;
	buf_release(output);
	return status < 0 ? -1
			  : error_set(err, ERR_FAILED, "'%s %s' exited with status %d", tool,
				      argument, status);
}
