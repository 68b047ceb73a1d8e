#include "bigquery/staging_info.h"

#include "protocol/members.h"

static const struct member_definition members[] = {
	{"id", MEMBER_TEXT, offsetof(struct bq_staging_info, load_id)},
	{"tables", MEMBER_JSON, offsetof(struct bq_staging_info, tables)},
	{"fields", MEMBER_JSON, offsetof(struct bq_staging_info, fields)},
	{"key", MEMBER_JSON, offsetof(struct bq_staging_info, key)},
	{"scope", MEMBER_TEXT, offsetof(struct bq_staging_info, scope)},
	{"cursor", MEMBER_TEXT, offsetof(struct bq_staging_info, cursor)},
	{"timezone", MEMBER_TEXT, offsetof(struct bq_staging_info, timezone)},
	{"settings", MEMBER_JSON, offsetof(struct bq_staging_info, settings)},
	{"unloaded", MEMBER_FLAG, offsetof(struct bq_staging_info, is_dry_run)},
	{"hidden", MEMBER_JSON, offsetof(struct bq_staging_info, redacted)},
	{"source_id", MEMBER_TEXT, offsetof(struct bq_staging_info, source_id)},
	{"shard_id", MEMBER_TEXT, offsetof(struct bq_staging_info, shard_id)},
	{"lag_cure", MEMBER_TEXT, offsetof(struct bq_staging_info, lag_hint)},
	{"omitted", MEMBER_JSON, offsetof(struct bq_staging_info, omitted)},
	{"renamed", MEMBER_JSON, offsetof(struct bq_staging_info, renamed)},
	{"unnamed", MEMBER_FLAG, offsetof(struct bq_staging_info, lacks_schema)},
	{"empty", MEMBER_FLAG, offsetof(struct bq_staging_info, is_empty)},
	{"stored", MEMBER_JSON, offsetof(struct bq_staging_info, stored_types)},
	{"copyable", MEMBER_FLAG, offsetof(struct bq_staging_info, is_copyable)},
	{"uncounted", MEMBER_FLAG, offsetof(struct bq_staging_info, is_uncounted)},
	{"sealed", MEMBER_FLAG, offsetof(struct bq_staging_info, is_named)},
	{"foreign", MEMBER_FLAG, offsetof(struct bq_staging_info, is_external)},
	{"inferred", MEMBER_TEXT, offsetof(struct bq_staging_info, inference_codes)},
	{0},
};

struct bq_staging_info bq_staging_info_parse(const struct receipt *receipt)
{
	struct bq_staging_info info = {0};

	info.other_members =
		members_parse(members, &info, json_get_member(receipt->details, STAGING_MEMBER));
	return info;
}

void bq_staging_info_write(const struct bq_staging_info *info, struct receipt *receipt)
{
	json_t *object = json_object();

	members_write(members, info, object);
	json_object_update(object, info->other_members);
	json_object_set_new(receipt->details, STAGING_MEMBER, object);
}

void bq_staging_info_release(struct bq_staging_info *info)
{
	members_release(members, info);
	json_decref(info->other_members);
}
