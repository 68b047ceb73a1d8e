/* The state of one sync: what state-put saved from a receipt, or that there has been no run. */
#pragma once
#include "protocol/position.h"

/* A table that is created again under the same name has another `created`. Either may be NULL. */
struct target_identity {
	char *name, *created;
};

struct target_identity target_identity_from_json(const json_t *object);
json_t *target_identity_to_json(const struct target_identity *target); /* NULL without a name */
/* Copies both strings. */
void target_identity_set(struct target_identity *target, const char *name, const char *created);
void target_identity_release(struct target_identity *target);

/* Owns all that it points to. Any pointer may be NULL. */
struct sync_state {
	/* Of the receipt, or a new id after a change by hand. Compare-and-swap compares this, so it
	 * stays after --reset, and a run that began before that still loses. */
	char *run;
	char *saved_at;
	bool is_first_run;
	struct target_identity target;
	struct position *position;
	char *url; /* where state-get read it */
	/* Arrays that only the stored document has, newest first: earlier positions, each with its
	 * run, time and target; and the ids of earlier runs, which identify a repeated receipt. */
	json_t *history, *earlier_runs;
	json_t *unknown_members;
};

/* These three accept NULL, and the first two then return NULL. */
struct sync_state *sync_state_from_json(const json_t *object); /* NULL unless it is an object */
json_t *sync_state_to_json(const struct sync_state *state);
void sync_state_free(struct sync_state *state);

/* Reads what `tool` was given as --state: a path, or "-" for stdin. Returns NULL on failure. */
struct sync_state *sync_state_read(const char *path, const char *tool, struct error *err);
/* Parses a stored state, which must be complete. Returns NULL on failure. */
struct sync_state *sync_state_parse(const char *text, size_t length, struct error *err);
/* The state that follows `previous`, which may be NULL, when `run` saves `position`. Without a
 * position it is a first run; without a `target` it keeps the previous one. */
struct sync_state *sync_state_advance(const struct sync_state *previous, const char *run,
				      const struct target_identity *target,
				      const struct position *position);
/* Removes the arrays that a run does not need. */
void sync_state_drop_history(struct sync_state *state);

/* These accept NULL. */
const struct position *sync_state_get_position(const struct sync_state *state); /* or NULL */
/* For a hint: a placeholder if the state has no URL. */
const char *sync_state_get_url(const struct sync_state *state);
/* Whether `run` saved this state or a recent one. */
bool sync_state_has_run(const struct sync_state *state, const char *run);
