#include "protocol/receipt.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "protocol/members.h"

static const char *const status_names[] = {
	[RECEIPT_STAGED] = "staged",
	[RECEIPT_COMMITTED] = "committed",
	[RECEIPT_DRY_RUN] = "dry-run",
};

static const struct member_definition receipt_members[] = {
	{"run", MEMBER_TEXT, offsetof(struct receipt, run)},
	{"started", MEMBER_TIME, offsetof(struct receipt, started)},
	{"snapshot", MEMBER_TIME, offsetof(struct receipt, snapshot)},
	{"source", MEMBER_TEXT, offsetof(struct receipt, source)},
	{"counters", MEMBER_JSON, offsetof(struct receipt, counters)},
	{"more", MEMBER_FLAG, offsetof(struct receipt, has_more)},
	{0},
};

struct receipt *receipt_new(const struct header *header)
{
	struct receipt *receipt = xcalloc(1, sizeof(*receipt));
	json_t *state = sync_state_to_json(header->state);

	receipt->run = xstrdup(header->run);
	receipt->source = xstrdup_or_null(header->source);
	receipt->started = header->started;
	receipt->snapshot = header->snapshot;
	receipt->state = sync_state_from_json(state);
	receipt->details = json_object();
	json_decref(state);
	return receipt;
}

void receipt_set_trailer(struct receipt *receipt, const struct trailer *trailer)
{
	json_decref(receipt->counters);
	position_free(receipt->position);
	receipt->row_count = (int64_t)trailer->rows;
	receipt->counters = json_incref(trailer->counters);
	receipt->position = position_copy(trailer->position);
	receipt->has_more = trailer->position && trailer->position->has_more;
}

void receipt_set_count(struct receipt *receipt, const char *name, int64_t count)
{
	json_object_set_new(receipt->details, name, json_integer(count));
}

struct receipt *receipt_from_json(const json_t *object)
{
	struct receipt *receipt = xcalloc(1, sizeof(*receipt));
	json_t *details = members_parse(receipt_members, receipt, object);

	for (size_t i = RECEIPT_STAGED; i < ARRAY_LENGTH(status_names); i++)
		if (json_has_text(object, "status", status_names[i]))
			receipt->status = (enum receipt_status)i;
	receipt->row_count = json_get_int(object, "rows", -1);
	receipt->state = sync_state_from_json(json_get_member(object, "state"));
	receipt->position = position_from_json(json_get_member(object, "position"));
	receipt->target = target_identity_from_json(json_get_member(object, "target"));
	json_object_del(details, "status");
	json_object_del(details, "rows");
	json_object_del(details, "state");
	json_object_del(details, "position");
	json_object_del(details, "target");
	receipt->details = details;
	return receipt;
}

json_t *receipt_to_json(const struct receipt *receipt)
{
	json_t *object = marker_new(DOCUMENT_RECEIPT);

	members_write(receipt_members, receipt, object);
	if (receipt->row_count >= 0)
		json_object_set_new(object, "rows", json_integer(receipt->row_count));
	json_object_set_new(object, "state", sync_state_to_json(receipt->state));
	json_object_set_new(object, "position", position_to_json(receipt->position));
	json_object_update_missing(object, receipt->details);
	json_object_set_new(object, "status", json_string(status_names[receipt->status]));
	json_object_set_new(object, "target", target_identity_to_json(&receipt->target));
	return object;
}

void receipt_free(struct receipt *receipt)
{
	if (!receipt)
		return;
	members_release(receipt_members, receipt);
	sync_state_free(receipt->state);
	position_free(receipt->position);
	target_identity_release(&receipt->target);
	json_decref(receipt->details);
	free(receipt);
}

struct receipt *receipt_read(int fd, struct error *err)
{
	json_t *document = document_read(fd, STREAM_RECEIPT, err);
	const json_t *position = json_get_member(document, "position");
	struct receipt *receipt = NULL;

	if (position && !json_is_object(position) && !json_is_null(position))
		error_set(err, ERR_FAILED, "the receipt's position is damaged");
	else if (document)
		receipt = receipt_from_json(document);
	json_decref(document);
	return receipt;
}

int receipt_write(int fd, const struct receipt *receipt, struct error *err)
{
	json_t *object = receipt_to_json(receipt);

	if (receipt->started) {
		int64_t elapsed = time_floor(time_get_now() - receipt->started, MILLISECOND);

		json_object_set_new(object, "seconds", json_real((double)elapsed / SECOND));
	}
	int rc = marker_write(fd, object, err);
	json_decref(object);
	return rc;
}
