#include "bigquery/settings.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/zone.h"
#include "bigquery/partitioning.h"
#include "bigquery/schema_file.h"
#include "protocol/members.h"

#include <ctype.h>
#include <inttypes.h>

#define LABEL_BYTES 63
#define MAX_LABELS 50 /* of a job's 64; a commit needs the rest */

static const struct member_definition members[] = {
	{"key", MEMBER_JSON, offsetof(struct bq_settings, key)},
	{"timezone", MEMBER_TEXT, offsetof(struct bq_settings, timezone)},
	{"location", MEMBER_TEXT, offsetof(struct bq_settings, location)},
	{"billing_project", MEMBER_TEXT, offsetof(struct bq_settings, billing_project)},
	{"priority", MEMBER_TEXT, offsetof(struct bq_settings, priority)},
	{"max_bytes_billed", MEMBER_TEXT, offsetof(struct bq_settings, max_bytes_billed)},
	{"allow_lossy", MEMBER_FLAG, offsetof(struct bq_settings, allow_lossy)},
	{"create_dataset", MEMBER_FLAG, offsetof(struct bq_settings, create_dataset)},
	{"allow_key_change", MEMBER_FLAG, offsetof(struct bq_settings, allow_key_change)},
	{"reveal", MEMBER_JSON, offsetof(struct bq_settings, reveal)},
	{"table", MEMBER_JSON, offsetof(struct bq_settings, table)},
	{"types", MEMBER_JSON, offsetof(struct bq_settings, types)},
	{"labels", MEMBER_JSON, offsetof(struct bq_settings, labels)},
	{"schema", MEMBER_JSON, offsetof(struct bq_settings, schema)},
	{"soft_delete", MEMBER_TEXT, offsetof(struct bq_settings, soft_delete)},
	{"owner", MEMBER_TEXT, offsetof(struct bq_settings, owner)},
	{"adopt", MEMBER_FLAG, offsetof(struct bq_settings, adopt)},
	{0},
};

struct bq_settings bq_settings_from_json(const json_t *object)
{
	struct bq_settings settings = {0};

	settings.other_members = members_parse(members, &settings, object);
	return settings;
}

json_t *bq_settings_to_json(const struct bq_settings *settings)
{
	json_t *object = json_object();

	members_write(members, settings, object);
	json_object_update(object, settings->other_members);
	return object;
}

void bq_settings_release(struct bq_settings *settings)
{
	members_release(members, settings);
	json_decref(settings->other_members);
}

/* NULL if there are none. */
static json_t *names_to_json(const struct list *names)
{
	return names->count ? json_from_list(names) : NULL;
}

static int add_table(struct bq_settings *settings, const struct bq_options *o, struct error *err)
{
	json_t *table =
		json_pack("{ss* so*}", "description", o->description, "requirePartitionFilter",
			  o->require_partition_filter ? json_true() : NULL);

	settings->table = table;
	if (o->no_cluster && o->cluster_by.count)
		return error_set(err, ERR_USAGE,
				 "--cluster-by and --no-cluster exclude each other");
	if (o->no_cluster || o->cluster_by.count)
		json_object_set_new(
			table, "clustering",
			json_pack("{so}", "fields",
				  o->no_cluster ? json_array() : names_to_json(&o->cluster_by)));
	if (o->partition_by && bq_partitioning_parse(table, o->partition_by, err) < 0)
		return -1;
	if (o->require_partition_filter && !o->partition_by)
		return error_set(err, ERR_USAGE, "--require-partition-filter needs --partition-by");
	if (o->partition_expiry &&
	    json_object_set_new(json_get_member(table, "timePartitioning"), "expirationMs",
				json_sprintf("%" PRId64, o->partition_expiry / MILLISECOND)) < 0)
		return error_set(err, ERR_USAGE, "--partition-expiry needs --partition-by a time");
	return 0;
}

static int add_types(struct bq_settings *settings, const struct list *pairs, struct error *err)
{
	if (pairs->count)
		settings->types = json_array();
	for (size_t i = 0; i < pairs->count; i++) {
		char *name;
		const char *type = cli_split_pair("type", pairs->items[i], &name, err);

		if (!type)
			return -1;
		json_t *field = bq_field_parse(name, type);
		free(name);
		if (!field) {
			error_set(err, ERR_USAGE, "--type: '%s' is not a BigQuery type", type);
			return error_add_hint(err,
					      "for example: JSON, STRING, INT64, NUMERIC(12,2)");
		}
		json_array_append_new(settings->types, field);
	}
	return 0;
}

static bool is_label(const char *text)
{
	size_t characters = 0;

	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c < 0x80 && !islower(*c) && !isdigit(*c) && !strchr("_-", *c))
			return false;
		characters += (*c & 0xc0) != 0x80;
	}
	return characters <= LABEL_BYTES;
}

static int add_labels(struct bq_settings *settings, const struct list *pairs, struct error *err)
{
	json_t *labels = json_object();

	settings->labels = labels;
	if (pairs->count > MAX_LABELS)
		return error_set(err, ERR_USAGE, "give --label at most %d times", MAX_LABELS);
	for (size_t i = 0; i < pairs->count; i++) {
		char *name;
		const char *value = cli_split_pair("label", pairs->items[i], &name, err);

		if (!value)
			return -1;
		bool is_valid = is_label(name) && is_label(value) &&
				!strchr("0123456789_-", *name) &&
				!text_starts_with(name, "diffsync");
		json_object_set_new(labels, name, json_string(value));
		free(name);
		if (!is_valid) {
			error_set(err, ERR_USAGE, "'%s' cannot be a label", pairs->items[i]);
			return error_add_hint(
				err, "use up to 63 lower-case letters, digits, '_' and '-'; "
				     "start the name with a letter, but not 'diffsync'");
		}
	}
	return 0;
}

static int add_schema(struct bq_settings *settings, const char *path, struct error *err)
{
	settings->schema = bq_fields_read_file(path, err);
	return settings->schema ? 0 : error_wrap(err, "--schema");
}

json_t *bq_settings_new(const struct bq_options *o, struct error *err)
{
	struct bq_settings settings = {
		.key = names_to_json(&o->key),
		.reveal = names_to_json(&o->reveal),
		.timezone = xstrdup_or_null(o->timezone),
		.location = xstrdup_or_null(o->location),
		.billing_project = xstrdup_or_null(o->billing_project),
		.priority = o->priority ? xstrdup("BATCH") : NULL,
		.max_bytes_billed =
			o->max_bytes_billed ? xasprintf("%" PRIu64, o->max_bytes_billed) : NULL,
		.soft_delete = xstrdup_or_null(o->soft_delete),
		.owner = xstrdup_or_null(o->ownership.owner),
		.adopt = o->ownership.adopt,
		.allow_lossy = o->allow_lossy,
		.allow_key_change = o->allow_key_change,
		.create_dataset = o->create_dataset,
	};
	json_t *object = NULL;

	if (o->create_dataset && !o->location) {
		error_set(err, ERR_USAGE,
			  "--create-dataset needs --location, which can never change");
		error_add_hint(err, "for example: --location US, or --location asia-northeast1");
	} else if (ownership_validate_request(o->ownership, err) == 0 &&
		   add_table(&settings, o, err) == 0 && add_types(&settings, &o->types, err) == 0 &&
		   add_labels(&settings, &o->labels, err) == 0 &&
		   (!o->schema || add_schema(&settings, o->schema, err) == 0) &&
		   (!o->timezone || zone_select(o->timezone, err) == 0)) {
		object = bq_settings_to_json(&settings);
	}
	bq_settings_release(&settings);
	return object;
}

int bq_settings_inherit(struct bq_settings *settings, const json_t *defaults, struct error *err)
{
	json_t *merged = json_object(), *overrides = bq_settings_to_json(settings);

	json_object_update_new(merged, json_deep_copy(defaults));
	if (bq_partitioning_get_column(settings->table)) {
		json_object_del(json_get_member(merged, "table"), "timePartitioning");
		json_object_del(json_get_member(merged, "table"), "rangePartitioning");
	}
	json_object_update_recursive(merged, overrides);
	bq_settings_release(settings);
	*settings = bq_settings_from_json(merged);
	json_decref(overrides);
	json_decref(merged);
	if ((settings->schema && bq_fields_check(settings->schema, err) < 0) ||
	    (settings->types && bq_fields_check(settings->types, err) < 0))
		return error_wrap(err, "damaged receipt");
	return 0;
}
