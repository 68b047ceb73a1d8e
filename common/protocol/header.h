/* The contents of a stream's begin and end markers. */
#pragma once
#include "protocol/marker.h"
#include "protocol/redaction.h"
#include "protocol/schema.h"
#include "protocol/sync_state.h"

/* Which of the source's rows a stream holds. A stage can only narrow it. */
enum scope { SCOPE_FULL, SCOPE_KEYS, SCOPE_FILTERED, SCOPE_CHANGES };

#define QUERY_SOURCE "the query" /* the source of every db-extract --query */
#define RUN_ID_BUFFER_SIZE 40
#define CHUNKS_NDJSON_GZIP "ndjson.gz"
#define CHUNKS_PARQUET "parquet" /* format/parquet/parquet.h says how each type is written */

/* One level of the partition path in a stream of chunks. Its column stays in the records, so where
 * `name` is also a column's, a catalog must leave that column out. */
struct partition_key {
	char *name;
	char *column;
	char *format; /* such as "%Y-%m-%d"; NULL where the value is the column's own */
	char *zone;   /* in which `format` shows an instant; NULL without a format */
};

/* Starts as {0}, and owns all that it points to. Any pointer may be NULL. */
struct header {
	char run[RUN_ID_BUFFER_SIZE]; /* unique; letters, digits and '_', so it fits job and table
					 names */
	int64_t started;	      /* by the clock of the machine that began the run */
	int64_t snapshot; /* by the source's clock; the later snapshot holds the newer row */
	char *lag_hint; /* set if a replica could not tell how far its rows are behind `snapshot` */
	char *source;	/* "public.users", for messages */
	/* From db-extract --table: a digest of the database, the table and the options that name
	 * its columns. Streams with the same id differ in their columns only as the table does. */
	char *source_id;
	/* From db-extract --source-id, and unrelated to `source_id`: the constant value of
	 * SOURCE_ID_COLUMN. The stream stands only for the target's rows that have this value. */
	char *shard_id;
	enum scope scope;
	/* The input had no markers: nothing proves that it is complete, and it has no columns. */
	bool unmarked;
	/* Limited by `db-extract --max-rows`, so no condition says which rows it covers. */
	bool is_row_limited;
	/* From `db-extract --dry-run`: there are no rows, and no later stage may change anything.
	 */
	bool dry_run;
	/* The rows are complete items, and have a column only if some item has a value for it. So a
	 * column that only the target has is NULL in them, and is not preserved as unmanaged. */
	bool sparse;
	/* No rows follow, and so columns that would be inferred from them are missing. */
	bool empty;
	struct schema schema;
	char *timezone;			      /* of the datetime columns, if the user said */
	char *format;			      /* of the files in a stream of chunks */
	struct partition_key *partition_keys; /* outermost first */
	size_t partition_key_count;
	char *cursor; /* as the user typed it */
	/* With `db-extract --settled`, the column that holds the cursor. The stream then has
	 * exactly the rows past the position in `state`, up to and with that in the end marker. */
	char *settled_column;
	char *soft_delete; /* the column in which the merge records the deletion time */
	json_t *redacted;  /* the columns that were excluded or masked (see protocol/redaction.h) */
	json_t *omitted;   /* the same for those that --select left out; NULL without --select */
	json_t *renamed;   /* the source's names of the columns that go by others here */
	struct sync_state *state; /* that the run started from; NULL without --state */
	json_t *unknown_members;  /* of the begin marker, which later stages pass on */
};

struct trailer {
	uint64_t rows;
	json_t *counters;	   /* names and counts, or NULL */
	struct position *position; /* to save once the rows are committed, or NULL */
	json_t *digests; /* of chunks that may be appended (format/row_digests.h), or NULL */
	json_t *unknown_members;
};

/* Gives a first stage's header its run id and start time. */
void header_start_run(struct header *header);
void run_id_generate(char run[RUN_ID_BUFFER_SIZE]);
const char *scope_get_name(enum scope scope);
/* Copies the strings, of which the last two may be NULL. */
void header_add_partition_key(struct header *header, const char *name, const char *column,
			      const char *format, const char *zone);

struct redactions header_get_redactions(const struct header *header);

json_t *header_to_marker(const struct header *header, enum stream_kind kind);
MUST_CHECK int header_from_marker(struct header *header, const json_t *marker,
				  enum stream_kind kind, struct error *err);
void header_release(struct header *header);

json_t *trailer_to_marker(const struct trailer *trailer, const struct header *header);
/* Also checks that the marker is an end marker, and of the same run. */
MUST_CHECK int trailer_from_marker(struct trailer *trailer, const json_t *marker,
				   const struct header *header, struct error *err);
void trailer_release(struct trailer *trailer);
