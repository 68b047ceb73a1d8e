#include "cli/log.h"

#include "base/calendar.h"
#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
	const char *tool;
	bool verbose, as_json;
} settings = {.tool = "diffsync"};

void log_setup(const char *tool, bool verbose, bool as_json)
{
	settings.tool = tool;
	settings.verbose = verbose;
	settings.as_json = as_json;
}

const char *log_get_tool_name(void)
{
	return settings.tool;
}

bool log_is_on_terminal(void)
{
	const char *terminal = getenv("TERM");

	return !settings.as_json && terminal && strcmp(terminal, "dumb") != 0 &&
	       isatty(STDERR_FILENO);
}

bool log_is_verbose(void)
{
	return settings.verbose;
}

bool log_is_json(void)
{
	return settings.as_json;
}

json_t *log_make_entry(const char *level, const char *message, const char *hint)
{
	char now[TIME_BUFFER_SIZE];

	return json_pack("{ss ss ss so so*}", "time", format_timestamp(now, time_get_now()), "tool",
			 settings.tool, "level", level, "message", json_make_lossy_string(message),
			 "hint", hint && *hint ? json_make_lossy_string(hint) : NULL);
}

static void add_as_text(struct buf *out, const json_t *entry)
{
	const char *tool = json_get_text(entry, "tool") ?: settings.tool;
	const char *hint = json_get_text(entry, "hint") ?: "";

	buf_printf(out, "%s: ", tool);
	if (json_get_text(entry, "table"))
		buf_printf(out, "%s: ", json_get_text(entry, "table"));
	buf_printf(out, "%s\n", json_get_text(entry, "message") ?: "");
	while (*hint) {
		size_t length = strcspn(hint, "\n");

		buf_printf(out, "%s: hint: %.*s\n", tool, (int)length, hint);
		hint += length + (hint[length] == '\n');
	}
}

void log_forward_entry(const json_t *entry)
{
	struct buf out = {0};

	if (log_is_on_terminal())
		buf_add_text(&out, ERASE_TO_LINE_END); /* another stage's progress */
	if (settings.as_json) {
		buf_add_json(&out, entry);
		buf_add_char(&out, '\n');
	} else {
		add_as_text(&out, entry);
	}
	fwrite(out.data, 1, out.length, stderr);
	buf_release(&out);
}

/* Takes over `entry`. */
static void write_entry(json_t *entry)
{
	log_forward_entry(entry);
	json_decref(entry);
}

PRINTF_LIKE(2, 0) static void emit_formatted(const char *level, const char *format, va_list args)
{
	struct buf message = {0};

	buf_vprintf(&message, format, args);
	write_entry(log_make_entry(level, buf_get_text(&message), NULL));
	buf_release(&message);
}

void log_verbose(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (settings.verbose)
		emit_formatted("debug", format, args);
	va_end(args);
}

void log_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	emit_formatted("note", format, args);
	va_end(args);
}

void log_error(const struct error *err)
{
	if (err->kind == ERR_UPSTREAM || err->kind == ERR_READER_GONE)
		return;
	json_t *entry = log_make_entry("error", err->message, err->hint);
	if (err->reason)
		json_object_set_new(entry, "reason", json_string(err->reason));
	write_entry(entry);
}

void log_bytes_billed(int64_t byte_count)
{
	if (!settings.as_json)
		return;
	json_t *entry = log_make_entry("usage", "bytes billed", NULL);
	json_object_set_new(entry, "bytes_billed", json_integer(byte_count));
	write_entry(entry);
}
