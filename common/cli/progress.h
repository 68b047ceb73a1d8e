/* A run's progress: one line that rewrites itself on a terminal, and an occasional message
 * under digdag or with --verbose. The first stage shows it, since the pipe holds it to the pace
 * of the slowest. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *subject;
	int64_t expected; /* rows, or 0 if unknown */
	int64_t began, next;
	bool is_drawn;
};

struct progress progress_start(const char *subject, int64_t expected);
/* Cheap enough to call for each block. One thread at a time. */
void progress_update(struct progress *p, uint64_t rows);
void progress_stop(struct progress *p);
