/* --partition-by: the partition path of each row, in Hive's format. */
#pragma once
#include "base/list.h"
#include "stream/reader.h"

/* The value in the partition path for NULL, for the empty string and for a missing member. */
#define PARTITION_DEFAULT "__HIVE_DEFAULT_PARTITION__"

/* Counts the values that are not NULL, yet go to that partition under a key of their column's name.
 */
#define COUNTER_NULL_KEYS "partition_values_read_as_null"

/* Adds a key to `header` for each of `specs`: COLUMN, NAME=COLUMN or NAME=COLUMN:FORMAT. `zone` is
 * that of --timezone, or NULL for UTC; it becomes the process's. */
MUST_CHECK int partition_keys_add(struct header *header, const struct list *specs, const char *zone,
				  struct error *err);

#define PARTITION_CONVERSIONS "%Y %y %m %d %H %M %S %F %j %G %V %u %%"
void buf_add_partition_time(struct buf *out, const char *format, int64_t time);
/* With the percent-encoding of a partition path. */
void buf_add_partition_value(struct buf *out, const char *value, size_t length);

struct partitioner;

/* Borrows `header`. `kind` is STREAM_ROWS or STREAM_NDJSON. */
struct partitioner *partitioner_new(const struct header *header, enum stream_kind kind);
/* The partition path of one of `lines`, such as "dt=2024-01-31/", valid until the next call.
 * `length` leaves out the newline. Returns NULL on failure. */
const char *partitioner_find_path(struct partitioner *partitioner, const struct lines *lines,
				  const char *line, size_t length, struct error *err);
/* Adds COUNTER_NULL_KEYS to `trailer`, and logs each member that no record had, which suggests a
 * misspelt name. */
void partitioner_finish(const struct partitioner *partitioner, struct trailer *trailer);
void partitioner_free(struct partitioner *partitioner); /* accepts NULL */
