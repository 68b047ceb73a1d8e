#include "protocol/sync_state.h"

#include "base/calendar.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "protocol/marker.h"
#include "protocol/members.h"

#include <unistd.h>

#define MAX_HISTORY 10
#define MAX_EARLIER_RUNS 100

static const struct member_definition state_members[] = {
	{"run", MEMBER_TEXT, offsetof(struct sync_state, run)},
	{"saved", MEMBER_TEXT, offsetof(struct sync_state, saved_at)},
	{"first_run", MEMBER_FLAG, offsetof(struct sync_state, is_first_run)},
	{0},
};

/* These follow the position, so that a reader of the line finds that first. */
static const struct member_definition trailing_members[] = {
	{"history", MEMBER_JSON, offsetof(struct sync_state, history)},
	{"earlier_runs", MEMBER_JSON, offsetof(struct sync_state, earlier_runs)},
	{"url", MEMBER_TEXT, offsetof(struct sync_state, url)},
	{0},
};

struct target_identity target_identity_from_json(const json_t *object)
{
	struct target_identity target = {0};

	target_identity_set(&target, json_get_text(object, "name"),
			    json_get_text(object, "created"));
	return target;
}

json_t *target_identity_to_json(const struct target_identity *target)
{
	if (!target->name)
		return NULL;
	return json_pack("{so ss*}", "name", json_make_lossy_string(target->name), "created",
			 target->created);
}

void target_identity_set(struct target_identity *target, const char *name, const char *created)
{
	struct target_identity copy = {xstrdup_or_null(name), xstrdup_or_null(created)};

	target_identity_release(target);
	*target = copy;
}

void target_identity_release(struct target_identity *target)
{
	free(target->name);
	free(target->created);
}

struct sync_state *sync_state_from_json(const json_t *object)
{
	if (!json_is_object(object))
		return NULL;
	struct sync_state *state = xcalloc(1, sizeof(*state));
	json_t *other_members = members_parse(state_members, state, object);

	state->target = target_identity_from_json(json_get_member(object, "target"));
	state->position = position_from_json(json_get_member(object, "position"));
	json_object_del(other_members, "target");
	json_object_del(other_members, "position");
	state->unknown_members = members_parse(trailing_members, state, other_members);
	json_decref(other_members);
	return state;
}

json_t *sync_state_to_json(const struct sync_state *state)
{
	if (!state)
		return NULL;
	json_t *object = marker_new(DOCUMENT_STATE);

	members_write(state_members, state, object);
	json_object_set_new(object, "target", target_identity_to_json(&state->target));
	json_object_set_new(object, "position", position_to_json(state->position));
	members_write(trailing_members, state, object);
	json_object_update_missing(object, state->unknown_members);
	return object;
}

void sync_state_free(struct sync_state *state)
{
	if (!state)
		return;
	members_release(state_members, state);
	members_release(trailing_members, state);
	target_identity_release(&state->target);
	position_free(state->position);
	json_decref(state->unknown_members);
	free(state);
}

static json_t *read_state_file(const char *path, const char *tool, struct error *err)
{
	struct buf text = {0};
	json_t *document = NULL;

	if (io_read_file(path, &text, MARKER_MAX_BYTES, err) < 0)
		error_add_hint(err,
			       "state-get tells a first run from a mistake, and reads buckets too: "
			       "state-get '%s' | %s --state - ...",
			       path, tool);
	else if (!(document = document_parse(text.data, text.length, STREAM_STATE, err)))
		error_wrap(err, "cannot use the state in '%s'", path);
	buf_release(&text);
	return document;
}

struct sync_state *sync_state_read(const char *path, const char *tool, struct error *err)
{
	json_t *document = strcmp(path, "-") == 0 ? document_read(STDIN_FILENO, STREAM_STATE, err)
						  : read_state_file(path, tool, err);
	struct sync_state *state = sync_state_from_json(document);

	json_decref(document);
	if (!state)
		return NULL;
	sync_state_drop_history(state);
	if (state->is_first_run || state->position)
		return state;
	sync_state_free(state);
	error_set(err, ERR_FAILED,
		  "the state has no position, and does not say that this is a first run");
	return NULL;
}

static int check_stored_state(const json_t *document, const struct sync_state *state,
			      struct error *err)
{
	if (!marker_is(document, DOCUMENT_STATE))
		return error_set(err, ERR_FAILED, "the file holds something other than state");
	if (!state->run)
		return error_set(err, ERR_FAILED, "the state has no \"run\"");
	if (state->is_first_run == (state->position != NULL))
		return error_set(err, ERR_FAILED,
				 "the state must have a \"position\" or be a first run");
	return 0;
}

struct sync_state *sync_state_parse(const char *text, size_t length, struct error *err)
{
	json_t *document = length ? json_parse(text, length, err) : NULL;
	struct sync_state *state = sync_state_from_json(document);
	int rc = -1;

	if (length == 0)
		error_set(err, ERR_FAILED, "the file is empty");
	if (document && check_stored_state(document, state, err) == 0) {
		rc = marker_check(document, err);
	} else {
		err->kind = ERR_FAILED;
		error_add_hint(err,
			       "check the name; if it is right, restore a copy, or remove it to "
			       "start again from a first run");
	}
	json_decref(document);
	if (rc == 0)
		return state;
	sync_state_free(state);
	return NULL;
}

/* Takes ownership of `newest`, which may be NULL. */
static json_t *prepend_entry(json_t *newest, const json_t *older, size_t max_count)
{
	json_t *entries = json_array();

	json_array_append_new(entries, newest);
	for (size_t i = 0; i < json_array_size(older) && json_array_size(entries) < max_count; i++)
		json_array_append(entries, json_array_get(older, i));
	return entries;
}

/* NULL unless the value moves, so that idle runs do not displace what a user might rewind to. */
static json_t *make_history_entry(const struct sync_state *previous,
				  const struct position *position)
{
	if (!previous->position ||
	    (position && text_is_equal(previous->position->value, position->value)))
		return NULL;
	return json_pack("{ss* ss* so* so}", "run", previous->run, "saved", previous->saved_at,
			 "target", target_identity_to_json(&previous->target), "position",
			 position_to_json(previous->position));
}

struct sync_state *sync_state_advance(const struct sync_state *previous, const char *run,
				      const struct target_identity *target,
				      const struct position *position)
{
	static const struct sync_state no_state;
	struct sync_state *next = xcalloc(1, sizeof(*next));
	char now[TIME_BUFFER_SIZE];

	previous = previous ?: &no_state;
	if (position && (!target || !target->name))
		target = &previous->target;
	next->run = xstrdup(run);
	next->saved_at = xstrdup(format_timestamp(now, time_get_now()));
	next->is_first_run = !position;
	if (target)
		target_identity_set(&next->target, target->name, target->created);
	next->position = position_copy(position);
	next->history = prepend_entry(make_history_entry(previous, position), previous->history,
				      MAX_HISTORY);
	next->earlier_runs =
		prepend_entry(json_string(previous->run), previous->earlier_runs, MAX_EARLIER_RUNS);
	return next;
}

void sync_state_drop_history(struct sync_state *state)
{
	json_decref(state->history);
	json_decref(state->earlier_runs);
	state->history = state->earlier_runs = NULL;
}

const struct position *sync_state_get_position(const struct sync_state *state)
{
	return state ? state->position : NULL;
}

const char *sync_state_get_url(const struct sync_state *state)
{
	return state && state->url ? state->url : "STATE";
}

bool sync_state_has_run(const struct sync_state *state, const char *run)
{
	return state &&
	       (text_is_equal(state->run, run) || json_array_has(state->earlier_runs, run));
}
