#pragma once
#include "base/spool.h"
#include "processed_objects.h"
#include "stream/writer.h"

/* Adds a key to the queue on disk, so that memory stays constant. */
MUST_CHECK int fetch_enqueue_task(struct spool *keys, const char *key, const struct read_task *task,
				  struct error *err);
/* Writes the records of each object, reading `jobs` at a time. Objects come out in order, except
 * that a large one is written as it is read. `processed` is NULL without a state. */
MUST_CHECK int fetch_write_objects(struct store *store, const struct spool *keys, size_t jobs,
				   struct processed_objects *processed, struct writer *out,
				   struct error *err);
