#include "cli/progress.h"

#include "base/buf.h"
#include "base/calendar.h"
#include "cli/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define INITIAL_DELAY (2 * SECOND)
#define REDRAW_INTERVAL (SECOND / 2)

struct progress progress_start(const char *subject, int64_t expected)
{
	int64_t now = time_get_monotonic();

	return (struct progress){subject, expected, now, now + INITIAL_DELAY, false};
}

static void format_progress(const struct progress *p, struct buf *line, uint64_t rows,
			    int64_t elapsed)
{
	double rate = (double)rows * SECOND / (double)elapsed;

	buf_printf(line, "%s: %" PRIu64 " rows, %.0f a second", p->subject, rows, rate);
	if (rows == 0 || p->expected <= (int64_t)rows)
		return;
	int64_t left = (int64_t)((double)(p->expected - (int64_t)rows) / rate) + 1;
	buf_printf(line, ", about %" PRId64 ":%02d:%02d left", left / 3600, (int)(left / 60 % 60),
		   (int)(left % 60));
}

void progress_update(struct progress *p, uint64_t rows)
{
	int64_t now = time_get_coarse(), elapsed = now - p->began;
	struct buf line = {0};

	if (now < p->next)
		return;
	format_progress(p, &line, rows, elapsed);
	p->is_drawn = log_is_on_terminal() && !isatty(STDOUT_FILENO);
	if (p->is_drawn) {
		/* With wrapping off, and back at the start, so that any message replaces it. */
		fprintf(stderr, "\033[?7l%s" ERASE_TO_LINE_END "\033[?7h\r", buf_get_text(&line));
		p->next = now + REDRAW_INTERVAL;
	} else {
		/* digdag gives this variable to every task. */
		(getenv("session_uuid") ? log_note : log_verbose)("%s", buf_get_text(&line));
		p->next = now + (3 * elapsed < MINUTE ? 3 * elapsed : MINUTE);
	}
	buf_release(&line);
}

void progress_stop(struct progress *p)
{
	if (p->is_drawn)
		fputs(ERASE_TO_LINE_END, stderr);
	p->is_drawn = false;
}
