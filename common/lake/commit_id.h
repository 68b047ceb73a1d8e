/* Each object that a run stores has the run's commit id in its name. That identifies the table and
 * the snapshot, and no deleted name is used again, so publishing and deleting are idempotent. An
 * overwritten file keeps its name (see swap.h), so its rows may be newer than its commit id. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define COMMIT_ID_BUFFER_SIZE sizeof("ds-TTTTTTTT-SSSSSSSSSSSSSSSS-JJJJJJJJ-BBBBBBBBRRRRRRRR")

struct commit_id {
	char text[COMMIT_ID_BUFFER_SIZE];
	uint32_t table_id;
	int64_t snapshot;
	uint32_t job_hash; /* the same when a pipeline is run again */
	int64_t started;   /* to the second, by the clock of the run's machine */
};

void commit_id_generate(struct commit_id *commit_id, uint32_t table_id, int64_t snapshot,
			uint32_t job_hash);
/* Whether the last segment of `key` starts with a commit id, after any '.' or '_'. */
bool commit_id_parse(struct commit_id *commit_id, const char *key);
/* A hash of `text` that metadata and names depend on, so it can never change. */
uint64_t lake_hash_text(const char *text);
