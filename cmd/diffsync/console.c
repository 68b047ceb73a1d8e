#include "console.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "cli/log.h"

#include <ctype.h>
#include <pthread.h>

#define MAX_PROGRESS_LINES 16
#define MAX_NAMED_TABLES 10
#define ERASE_TO_SCREEN_END "\033[J"
#define DISABLE_WRAP "\033[?7l"
#define ENABLE_WRAP "\033[?7h"

static struct {
	pthread_mutex_t lock;
	json_t *messages; /* by text without the table's name: its first table, then the others */
	struct progress_line {
		const struct table_task *task;
		const char *phase;
		int64_t started;
	} lines[MAX_PROGRESS_LINES];
	size_t table_count, done_count, drawn_line_count;
} console = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void erase_progress(void)
{
	if (console.drawn_line_count)
		fprintf(stderr, "\033[%zuF" ERASE_TO_SCREEN_END, console.drawn_line_count);
	console.drawn_line_count = 0;
}

static void draw_progress(void)
{
	struct buf text = {0};

	if (!console.table_count)
		return;
	erase_progress();
	for (const struct progress_line *line = console.lines;
	     line < console.lines + MAX_PROGRESS_LINES; line++) {
		if (!line->task)
			continue;
		buf_printf(&text, "%-12s %5d s  %s\n", line->phase,
			   (int)((time_get_monotonic() - line->started) / SECOND),
			   line->task->target);
		console.drawn_line_count++;
	}
	fprintf(stderr, DISABLE_WRAP "%s%zu of %zu tables done\n" ENABLE_WRAP, buf_get_text(&text),
		console.done_count, console.table_count);
	console.drawn_line_count++;
	buf_release(&text);
}

static bool is_name_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The length of the table's name if `text` starts with it as a whole word, else 0. */
static size_t match_table_name(const struct table_task *task, const char *text)
{
	const char *names[] = {task->status.qualified_name, task->target, task->status.name};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		size_t length = names[i] ? strlen(names[i]) : 0;

		if (length && strncmp(text, names[i], length) == 0 &&
		    !is_name_character(text[length]))
			return length;
	}
	return 0;
}

/* Returns whether the message is new. */
static bool count_message(const struct table_task *task, const char *message)
{
	struct buf key = {0};

	for (const char *c = message; *c;) {
		size_t length =
			c > message && is_name_character(c[-1]) ? 0 : match_table_name(task, c);

		buf_add_text(&key, length ? "TABLE" : "");
		buf_add(&key, c, !length);
		c += length ?: 1;
	}
	console.messages = console.messages ?: json_object();
	json_t *tables = json_object_get(console.messages, buf_get_text(&key));
	bool is_new = !tables;
	if (is_new)
		json_object_set_new_nocheck(console.messages, key.data, tables = json_array());
	if (!json_array_has(tables, task->target))
		json_array_append_new(tables, json_string(task->target));
	buf_release(&key);
	return is_new;
}

void console_report_entry(const struct table_task *task, json_t *entry)
{
	pthread_mutex_lock(&console.lock);
	/* With --verbose nothing is left out. */
	if (log_is_verbose() || count_message(task, json_get_text(entry, "message") ?: "")) {
		erase_progress();
		json_object_set_new(entry, "table", json_string(task->target));
		log_forward_entry(entry);
	}
	pthread_mutex_unlock(&console.lock);
}

static void report_own_entry(const struct table_task *task, const char *level, const char *message,
			     const char *hint)
{
	json_t *entry = log_make_entry(level, message, hint);

	console_report_entry(task, entry);
	json_decref(entry);
}

void console_report_note(const struct table_task *task, const char *format, ...)
{
	struct buf message = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&message, format, args);
	va_end(args);
	report_own_entry(task, "note", buf_get_text(&message), "");
	buf_release(&message);
}

void console_report_error(const struct table_task *task, const struct error *err)
{
	report_own_entry(task, "error", err->message, err->hint);
}

void console_start_progress(size_t table_count)
{
	console.table_count = log_is_on_terminal() ? table_count : 0;
}

static struct progress_line *find_line(const struct table_task *task)
{
	for (size_t i = 0; i < MAX_PROGRESS_LINES; i++)
		if (console.lines[i].task == task)
			return &console.lines[i];
	return NULL;
}

void console_set_phase(const struct table_task *task, const char *phase)
{
	pthread_mutex_lock(&console.lock);
	struct progress_line *line = find_line(task) ?: find_line(NULL);
	if (line)
		*line = (struct progress_line){phase ? task : NULL, phase, time_get_monotonic()};
	console.done_count += !phase;
	pthread_mutex_unlock(&console.lock);
}

void console_redraw_progress(void)
{
	pthread_mutex_lock(&console.lock);
	draw_progress();
	pthread_mutex_unlock(&console.lock);
}

static void report_repeats(const char *message, const json_t *tables)
{
	size_t other_count = json_array_size(tables) - 1;
	struct buf names = {0};

	for (size_t i = 1; i <= MIN(other_count, MAX_NAMED_TABLES); i++)
		buf_printf(&names, "%s%s", i > 1 ? ", " : "",
			   json_string_value(json_array_get(tables, i)));
	if (other_count)
		log_note(
			"the message about %s that starts \"%.24s\" also applies to %zu more: %s%s",
			json_string_value(json_array_get(tables, 0)), message, other_count,
			buf_get_text(&names), other_count > MAX_NAMED_TABLES ? ", ..." : "");
	buf_release(&names);
}

void console_finish(void)
{
	const char *message;
	json_t *tables;

	erase_progress();
	console.table_count = 0;
	json_object_foreach(console.messages, message, tables)
		report_repeats(message, tables);
	json_decref(console.messages);
	console.messages = NULL;
}
