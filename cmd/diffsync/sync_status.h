/* What the last runs did with each table: one document beside the positions, so that an idle run
 * reads and writes one object however many tables there are. */
#pragma once
#include "source_table.h"

enum table_result {
	RESULT_NONE,
	RESULT_OK,
	RESULT_CONFLICT,
	RESULT_DIFFERS,
	RESULT_FAILED,
	RESULT_SKIPPED,
	RESULT_UNFINISHED, /* running, or killed */
};

const char *table_result_get_name(enum table_result result);

/* Starts as {0}, and owns its strings, any of which may be NULL. A time is 0 if there is none. */
struct table_status {
	char *table, *name, *qualified_name; /* at the source */
	enum strategy strategy;
	char *cursor, *key;
	/* Digests. `synced_version` is of the source's rows and the options when the target last
	 * got all of them; `reconciled_shape` is of the columns and options at the last
	 * reconciliation. */
	char *synced_version, *reconciled_shape;
	char *server; /* of a shard */
	char *filter; /* a digest of --where, or NULL */
	enum table_result result;
	char *error;
	bool has_withheld_deletes;
	int64_t last_run, last_success, data_time, last_verification;
	int64_t bytes_billed, billed_since;
};

void table_status_set_text(char **field, const char *text);
void table_status_release(struct table_status *status);

/* Starts as {0}. */
struct sync_status {
	json_t *tables; /* by target */
};

/* A prefix that has no document gives no tables. */
MUST_CHECK int sync_status_load(struct sync_status *status, const char *state_prefix,
				struct error *err);
/* Fills `table`, which stays as {0} for an unknown target. */
void sync_status_get_table(const struct sync_status *status, const char *target,
			   struct table_status *table);
void sync_status_put_table(struct sync_status *status, const char *target,
			   const struct table_status *table);
void sync_status_release(struct sync_status *status);

typedef void status_updater(void *context, struct sync_status *status);

/* Lets `update` change the stored document, again if another run has changed it meanwhile. */
MUST_CHECK int sync_status_update(const char *state_prefix, status_updater *update, void *context,
				  struct error *err);
