#include "bigquery/access_policies.h"

#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "bigquery/table.h"

bool bq_fields_have_access_policies(const json_t *fields)
{
	json_t *field;
	size_t i;

	json_array_foreach(fields, i, field)
		if (json_array_size(json_get_member(field, "policyTags.names")) ||
		    json_array_size(json_get_member(field, "dataPolicies")) ||
		    json_array_size(json_get_member(field, "dataPolicyList.dataPolicies")) ||
		    json_object_size(
			    json_get_member(field, "dataGovernanceTagsInfo.dataGovernanceTags")) ||
		    bq_fields_have_access_policies(json_get_member(field, "fields")))
			return true;
	return false;
}

int bq_table_has_access_policies(struct bq *bq, const struct bq_table_name *name,
				 const struct bq_table *table, struct error *err)
{
	json_t *reply;

	if (bq_fields_have_access_policies(table->fields))
		return 1;
	struct bq_request request = {.url = bq_table_build_url(bq, name)};
	buf_add_text(&request.url, "/rowAccessPolicies");
	if (bq_send_request(bq, &request, &reply, err) < 0) {
		if (err->kind == ERR_FAILED)
			error_add_hint(err, "this also needs " LIST_POLICIES);
		return error_wrap(err, "cannot list the row access policies of '%s'", name->text);
	}
	bool has_policies = json_array_size(json_get_member(reply, "rowAccessPolicies")) > 0;
	json_decref(reply);
	return has_policies;
}

static json_t *create_probe_config(const struct bq *bq, const struct bq_table_name *name,
				   const struct bq_table *table, const char *select_list)
{
	struct buf sql = {0};

	sql_add(&sql, "SELECT %s FROM %N AS " OLD_ROW " WHERE ", select_list, name->text);
	bq_partitioning_add_match_all(&sql, table->resource, OLD_ROW);
	json_t *config = bq_query_config_new(bq, buf_get_text(&sql));
	buf_release(&sql);
	return config;
}

/* Google documents only that a dry run reports 0 bytes for a table with row policies. */
static int detect_row_policies_by_dry_run(struct bq *bq, const struct bq_table_name *name,
					  const struct bq_table *table, struct error *err)
{
	json_t *config = create_probe_config(bq, name, table, "*");
	struct bq_job job = {0};
	int rc = bq_query_dry_run(bq, config, &job, err);

	json_decref(config);
	if (rc < 0)
		return -1;
	bool has_policies = job.applied_row_policies || job.bytes_processed == 0;
	bq_job_release(&job);
	return has_policies;
}

/* Every dry run on an empty table reports 0 bytes, but a real query has no data to bill for. */
static int detect_row_policies_by_query(struct bq *bq, const struct bq_table_name *name,
					const struct bq_table *table, struct error *err)
{
	json_t *config = create_probe_config(bq, name, table, "COUNT(*)");
	struct bq_job job = {0};
	int rc = bq_job_run(bq, config, NULL, &job, err) < 0 ? -1 : job.applied_row_policies;

	bq_job_release(&job);
	json_decref(config);
	return rc;
}

int bq_table_infer_access_policies(struct bq *bq, const struct bq_table_name *name,
				   const struct bq_table *table, struct error *err)
{
	int has_policies = bq_table_has_access_policies(bq, name, table, err);

	if (has_policies >= 0 || err->kind != ERR_FAILED)
		return has_policies;
	error_clear(err);
	if (table->byte_count > 0)
		has_policies = detect_row_policies_by_dry_run(bq, name, table, err);
	else
		has_policies = bq->dry_run ? 0 : detect_row_policies_by_query(bq, name, table, err);
	if (has_policies < 0)
		return error_wrap(err, "cannot determine whether '%s' has row access policies",
				  name->text);
	return has_policies;
}
