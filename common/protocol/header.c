#include "protocol/header.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/random.h"
#include "protocol/members.h"

#include <inttypes.h>
#include <time.h>

static const char *const scope_names[] = {
	[SCOPE_FULL] = "whole",
	[SCOPE_KEYS] = "keys",
	[SCOPE_FILTERED] = "filtered",
	[SCOPE_CHANGES] = "changes",
};

static const struct member_definition header_members[] = {
	{"format", MEMBER_TEXT, offsetof(struct header, format)},
	{"source", MEMBER_TEXT, offsetof(struct header, source)},
	{"source_id", MEMBER_TEXT, offsetof(struct header, source_id)},
	{SHARD_ID_FEATURE, MEMBER_TEXT, offsetof(struct header, shard_id)},
	{"unmarked", MEMBER_FLAG, offsetof(struct header, unmarked)},
	{"timezone", MEMBER_TEXT, offsetof(struct header, timezone)},
	{"cursor", MEMBER_TEXT, offsetof(struct header, cursor)},
	{"settled_column", MEMBER_TEXT, offsetof(struct header, settled_column)},
	{"soft_delete", MEMBER_TEXT, offsetof(struct header, soft_delete)},
	{"lag_cure", MEMBER_TEXT, offsetof(struct header, lag_hint)},
	{"sparse", MEMBER_FLAG, offsetof(struct header, sparse)},
	{"empty", MEMBER_FLAG, offsetof(struct header, empty)},
	{"capped", MEMBER_FLAG, offsetof(struct header, is_row_limited)},
	{"dry_run", MEMBER_FLAG, offsetof(struct header, dry_run)},
	{"hidden", MEMBER_JSON, offsetof(struct header, redacted)},
	{"omitted", MEMBER_JSON, offsetof(struct header, omitted)},
	{"renamed", MEMBER_JSON, offsetof(struct header, renamed)},
	{0},
};

static const struct member_definition trailer_members[] = {
	{"counters", MEMBER_JSON, offsetof(struct trailer, counters)},
	{"digests", MEMBER_JSON, offsetof(struct trailer, digests)},
	{0},
};

const char *scope_get_name(enum scope scope)
{
	return scope_names[scope];
}

void run_id_generate(char run[RUN_ID_BUFFER_SIZE])
{
	time_t now = time(NULL);
	struct tm utc;
	size_t length = strftime(run, RUN_ID_BUFFER_SIZE, "%Y%m%dT%H%M%S", gmtime_r(&now, &utc));

	snprintf(run + length, RUN_ID_BUFFER_SIZE - length, "_%016" PRIx64, get_random_bits());
}

void header_start_run(struct header *header)
{
	run_id_generate(header->run);
	header->started = time_get_now();
}

void header_add_partition_key(struct header *header, const char *name, const char *column,
			      const char *format, const char *zone)
{
	header->partition_keys =
		xreallocarray(header->partition_keys, header->partition_key_count + 1,
			      sizeof(*header->partition_keys));
	header->partition_keys[header->partition_key_count++] = (struct partition_key){
		xstrdup(name), xstrdup(column), xstrdup_or_null(format), xstrdup_or_null(zone)};
}

struct redactions header_get_redactions(const struct header *header)
{
	return (struct redactions){header->redacted, header->omitted, header->renamed};
}

static json_t *partition_keys_to_json(const struct header *header)
{
	json_t *keys = json_array();

	for (size_t i = 0; i < header->partition_key_count; i++) {
		const struct partition_key *key = &header->partition_keys[i];

		json_array_append_new(keys, json_pack("{ss ss ss* ss*}", "name", key->name,
						      "column", key->column, "format", key->format,
						      "zone", key->zone));
	}
	return keys;
}

json_t *header_to_marker(const struct header *header, enum stream_kind kind)
{
	char started[TIME_BUFFER_SIZE], snapshot[TIME_BUFFER_SIZE];
	json_t *marker = marker_new(DOCUMENT_BEGIN);

	json_object_update_new(marker,
			       json_pack("{ss ss ss ss ss}", "stream", stream_kind_get_name(kind),
					 "run", header->run, "started",
					 format_timestamp(started, header->started), "snapshot",
					 format_timestamp(snapshot, header->snapshot), "scope",
					 scope_get_name(header->scope)));
	members_write(header_members, header, marker);
	if (header->partition_key_count)
		json_object_set_new(marker, "partition_by", partition_keys_to_json(header));
	schema_to_json(&header->schema, marker);
	json_object_set_new(marker, "state", sync_state_to_json(header->state));
	json_object_update_missing(marker, header->unknown_members);
	if (header->shard_id)
		marker_require_feature(marker, SHARD_ID_FEATURE);
	return marker;
}

static bool parse_scope(const json_t *marker, enum scope *scope)
{
	for (size_t i = 0; i < ARRAY_LENGTH(scope_names); i++) {
		*scope = (enum scope)i;
		if (json_has_text(marker, "scope", scope_names[i]))
			return true;
	}
	return false;
}

static bool parse_run_id(const json_t *marker, char run[RUN_ID_BUFFER_SIZE])
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
	const char *text = json_get_text(marker, "run");

	return text && *text && !text[strspn(text, allowed)] &&
	       snprintf(run, RUN_ID_BUFFER_SIZE, "%s", text) < RUN_ID_BUFFER_SIZE;
}

static bool parse_partition_keys(const json_t *marker, struct header *header)
{
	const json_t *keys = json_get_member(marker, "partition_by");

	for (size_t i = 0; i < json_array_size(keys); i++) {
		const json_t *key = json_array_get(keys, i);
		const char *name = json_get_text(key, "name"),
			   *column = json_get_text(key, "column");

		if (!name || !column || !*name || strpbrk(name, "/="))
			return false;
		header_add_partition_key(header, name, column, json_get_text(key, "format"),
					 json_get_text(key, "zone"));
	}
	return true;
}

int header_from_marker(struct header *header, const json_t *marker, enum stream_kind kind,
		       struct error *err)
{
	if (marker_expect(marker, kind, err) < 0)
		return -1;
	if (!parse_run_id(marker, header->run) || !parse_scope(marker, &header->scope) ||
	    !parse_instant(json_get_text(marker, "started"), &header->started) ||
	    !parse_instant(json_get_text(marker, "snapshot"), &header->snapshot))
		return error_set(
			err, ERR_FAILED,
			"damaged begin marker: run, scope, started and snapshot are required");
	if (schema_from_json(&header->schema, marker, err) < 0)
		return error_wrap(err, "damaged begin marker");
	header->unknown_members = members_parse(header_members, header, marker);
	header->state = sync_state_from_json(json_get_member(marker, "state"));
	/* The other members are always written anew. */
	json_object_del(header->unknown_members, "partition_by");
	json_object_del(header->unknown_members, "state");
	json_object_del(header->unknown_members, "columns");
	if (kind == STREAM_ROWS && header->schema.count == 0 && !header->empty)
		return error_set(err, ERR_FAILED,
				 "damaged begin marker: the schema has no columns");
	if (kind == STREAM_CHUNKS && !parse_partition_keys(marker, header))
		return error_set(err, ERR_FAILED, "damaged begin marker: a bad partition key");
	return 0;
}

void header_release(struct header *header)
{
	schema_release(&header->schema);
	members_release(header_members, header);
	for (size_t i = 0; i < header->partition_key_count; i++) {
		free(header->partition_keys[i].name);
		free(header->partition_keys[i].column);
		free(header->partition_keys[i].format);
		free(header->partition_keys[i].zone);
	}
	free(header->partition_keys);
	sync_state_free(header->state);
	json_decref(header->unknown_members);
	*header = (struct header){0};
}

json_t *trailer_to_marker(const struct trailer *trailer, const struct header *header)
{
	json_t *marker = marker_new(DOCUMENT_END);

	json_object_update_new(marker, json_pack("{ss sI}", "run", header->run, "rows",
						 (json_int_t)trailer->rows));
	members_write(trailer_members, trailer, marker);
	json_object_set_new(marker, "position", position_to_json(trailer->position));
	json_object_update_missing(marker, trailer->unknown_members);
	return marker;
}

int trailer_from_marker(struct trailer *trailer, const json_t *marker, const struct header *header,
			struct error *err)
{
	int64_t rows = json_get_int(marker, "rows", -1);

	if (!marker_is(marker, DOCUMENT_END) || !json_has_text(marker, "run", header->run))
		return error_set_truncated(err, "the input breaks off, and another stream follows");
	if (rows < 0)
		return error_set(err, ERR_FAILED, "damaged end marker: the row count is missing");
	trailer->rows = (uint64_t)rows;
	trailer->unknown_members = members_parse(trailer_members, trailer, marker);
	trailer->position = position_from_json(json_get_member(marker, "position"));
	json_object_del(trailer->unknown_members, "position");
	return 0;
}

void trailer_release(struct trailer *trailer)
{
	members_release(trailer_members, trailer);
	position_free(trailer->position);
	json_decref(trailer->unknown_members);
	*trailer = (struct trailer){0};
}
