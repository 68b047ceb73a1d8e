#include "staging.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "bigquery/access_policies.h"
#include "bigquery/job.h"
#include "bigquery/table.h"

#include <inttypes.h>

int staging_check_access_policies(struct load *load, struct error *err)
{
	const struct bq_target *target = &load->target;
	int has_policies = 0;

	if (!bq_name_shares_dataset(&load->staging_base, &target->name) &&
	    !bq_name_shares_dataset(&load->named_staging, &target->name))
		return 0;
	if (bq_fields_have_access_policies(target->plan.fields))
		has_policies = 1;
	else if (target->table.resource)
		has_policies = bq_table_infer_access_policies(&load->bq, &target->name,
							      &target->table, err);
	if (has_policies > 0) {
		error_set(
			err, ERR_USAGE,
			"the table's row or column policies would not hide the rows staged beside it");
		error_add_hint(
			err, "give --staging-dataset a dataset that only this account can read%s",
			load->options->staging_table ? ", and keep --staging-table in it" : "");
	}
	return has_policies ? error_wrap(err, "cannot load '%s'", target->name.text) : 0;
}

static void format_table_name(const struct staging *s, size_t index, struct bq_table_name *name)
{
	char *suffix = xasprintf(STAGING_INFIX "%s_%zu", s->load->batch.staging.load_id, index);

	bq_name_make_sibling(name, &s->load->staging_base, suffix);
	free(suffix);
}

static json_t *get_staging_fields(const struct load *load)
{
	json_t *fields = bq_fields_strip_attributes(
		load->batch.staging.is_copyable ? load->target.plan.fields : load->batch.fields);
	json_t *stored = load->batch.staging.stored_types, *field;
	size_t i;

	json_array_foreach(fields, i, field) {
		const char *type =
			json_string_value(json_object_get(stored, bq_field_get_name(field)));

		if (type)
			json_object_set_new(field, "type", json_string(type));
	}
	return fields;
}

/* A load job cannot set an expiry, so the table is created first: a kill then leaves nothing for
 * good. */
static int add_table(struct staging *s, struct error *err)
{
	struct load *load = s->load;
	int64_t expiry = (time_get_now() + load->options->staging_expiry) / MILLISECOND;
	struct bq_table_name name;
	struct bq_table table = {0};

	format_table_name(s, s->quota.count, &name);
	json_array_append_new(load->batch.tables, json_string(name.text));
	json_t *requested = json_pack(
		"{s{so} so s{ss} so*}", "schema", "fields", get_staging_fields(load),
		"expirationTime", json_sprintf("%" PRId64, expiry), "labels", STAGING_LABEL, "true",
		"clustering",
		load->batch.staging.is_copyable
			? json_deep_copy(json_get_member(load->target.plan.table, "clustering"))
			: NULL);
	if (load->bq.kms_key)
		json_object_set_new(requested, "encryptionConfiguration",
				    json_pack("{ss}", "kmsKeyName", load->bq.kms_key));
	int rc = load->bq.dry_run ? 0 : bq_table_create(&load->bq, &name, requested, &table, err);
	if (rc == 0)
		bq_quota_add_table(&s->quota, time_get_monotonic());
	json_decref(requested);
	bq_table_release(&table);
	return rc;
}

int staging_ensure_table(struct staging *s, struct error *err)
{
	return s->quota.count ? 0 : add_table(s, err);
}

/* Returns 1 with a reservation, 0 if none is to be had now, or -1. */
static int reserve_load(struct staging *s, struct bq_reservation *reservation, struct error *err)
{
	if (bq_quota_acquire(&s->quota, time_get_monotonic(), reservation))
		return 1;
	if (s->quota.count < QUOTA_MAX_TABLES)
		return add_table(s, err) < 0
			       ? -1
			       : bq_quota_acquire(&s->quota, time_get_monotonic(), reservation);
	if (!bq_quota_is_exhausted(&s->quota))
		return 0;
	error_set(err, ERR_FAILED, "there are too many chunks for BigQuery's quota of loads");
	return error_add_hint(err,
			      "make them with a larger --size, or use --via gs://BUCKET/PREFIX");
}

json_t *load_create_job_config(const struct load *load, const struct bq_table_name *table,
			       const char *disposition)
{
	json_t *config = json_pack("{ss so s{so} ss ss}", "sourceFormat", "NEWLINE_DELIMITED_JSON",
				   "destinationTable", bq_name_to_json(table), "schema", "fields",
				   get_staging_fields(load), "writeDisposition", disposition,
				   "createDisposition", "CREATE_NEVER");

	/* A project's own default may rewrite names, and NUMERIC alone is too narrow. */
	if (load->is_parquet)
		json_object_update_new(config,
				       json_pack("{ss ss s[ss]}", "sourceFormat", "PARQUET",
						 "columnNameCharacterMap", "STRICT",
						 "decimalTargetTypes", "NUMERIC", "BIGNUMERIC"));
	return json_pack("{so}", "load", config);
}

static int64_t load_into(struct staging *s, size_t index, const struct http_body *media,
			 json_t *uris, struct error *err)
{
	struct bq_table_name name;
	struct bq_job job = {0};

	format_table_name(s, index, &name);
	json_t *config = load_create_job_config(s->load, &name, "WRITE_APPEND");
	if (uris)
		json_object_set(json_get_member(config, "load"), "sourceUris", uris);
	int64_t rows =
		bq_job_run(&s->load->bq, config, media, &job, err) < 0 ? -1 : job.loaded_row_count;
	json_decref(config);
	bq_job_release(&job);
	return rows;
}

int64_t staging_load(struct staging *s, const struct http_body *media, json_t *uris,
		     struct error *err)
{
	struct bq_reservation reservation = {0};
	int rc;

	do {
		pthread_mutex_lock(&s->lock);
		rc = reserve_load(s, &reservation, err);
		pthread_mutex_unlock(&s->lock);
	} while (rc == 0 && interrupt_sleep(QUOTA_WINDOW / 20, err) == 0);
	if (rc <= 0)
		return -1;
	int64_t rows = load_into(s, reservation.table, media, uris, err);
	pthread_mutex_lock(&s->lock);
	bq_quota_release(&s->quota, reservation, time_get_monotonic());
	pthread_mutex_unlock(&s->lock);
	return rows;
}
