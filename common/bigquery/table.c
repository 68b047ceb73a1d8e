#include "bigquery/table.h"

#include "base/memory.h"
#include "bigquery/partitioning.h"
#include "cli/log.h"
#include "http/url.h"

struct bq_table bq_table_from_json(json_t *resource)
{
	return (struct bq_table){
		.resource = resource,
		.fields = json_get_member(resource, "schema.fields"),
		.labels = json_get_member(resource, "labels"),
		.id = json_get_text(resource, "id"),
		.type = json_get_text(resource, "type"),
		.location = json_get_text(resource, "location"),
		.etag = json_get_text(resource, "etag"),
		.description = json_get_text(resource, "description"),
		.kms_key = json_get_text(resource, "encryptionConfiguration.kmsKeyName"),
		.row_count = json_get_int(resource, "numRows", 0),
		.byte_count = json_get_int(resource, "numBytes", 0),
		.created_ms = json_get_int(resource, "creationTime", 0),
		.modified_ms = json_get_int(resource, "lastModifiedTime", 0),
		.is_base_table = json_has_text(resource, "type", "TABLE"),
		.has_streaming_buffer = json_get_member(resource, "streamingBuffer") != NULL,
	};
}

void bq_table_release(struct bq_table *table)
{
	json_decref(table->resource);
	*table = (struct bq_table){0};
}

static int request_table(struct bq *bq, struct bq_request *request, struct bq_table *table,
			 struct error *err)
{
	json_t *resource;
	int rc = bq_send_request(bq, request, &resource, err);

	*table = bq_table_from_json(resource);
	return rc;
}

static struct buf build_dataset_url(const struct bq *bq, const struct bq_table_name *name,
				    const char *rest)
{
	struct buf url = bq_build_url(bq, name->project, "datasets/");

	buf_printf(&url, "%s%s", name->dataset, rest);
	return url;
}

struct buf bq_table_build_url(const struct bq *bq, const struct bq_table_name *name)
{
	struct buf url = build_dataset_url(bq, name, "/tables/");

	url_add_escaped(&url, name->table);
	return url;
}

int bq_table_get(struct bq *bq, const struct bq_table_name *name, struct bq_table *table,
		 struct error *err)
{
	struct bq_request request = {.url = bq_table_build_url(bq, name)};

	if (request_table(bq, &request, table, err) == 0 || err->kind == ERR_NOT_FOUND)
		return 0;
	return error_wrap(err, "cannot look at table '%s'", name->text);
}

int bq_table_create(struct bq *bq, const struct bq_table_name *name, json_t *resource,
		    struct bq_table *table, struct error *err)
{
	struct bq_request request = {"POST", build_dataset_url(bq, name, "/tables"),
				     .body = resource};
	struct bq_table_name qualified;

	bq_clustering_disable_default_collation(resource);
	bq_name_make_sibling(&qualified, name, "");
	json_object_set_new(resource, "tableReference", bq_name_to_json(&qualified));
	if (request_table(bq, &request, table, err) == 0)
		return 0;
	if (err->kind == ERR_CONFLICT && bq_table_get(bq, name, table, err) == 0 && table->resource)
		return 0;
	return error_wrap(err, "cannot create table '%s'", name->text);
}

void bq_table_discard(struct bq *bq, const struct bq_table_name *name)
{
	struct bq_request request = {"DELETE", bq_table_build_url(bq, name),
				     .is_best_effort = true};
	struct error err = {0};

	if (bq_send_request(bq, &request, NULL, &err) < 0 && err.kind != ERR_NOT_FOUND)
		log_note("staging table '%s' is left behind: %s", name->text, err.message);
}

static int get_dataset(struct bq *bq, const struct bq_table_name *name, json_t **dataset,
		       struct error *err)
{
	struct bq_request request = {.url = build_dataset_url(bq, name, "")};

	return bq_send_request(bq, &request, dataset, err);
}

static int create_dataset(struct bq *bq, const struct bq_table_name *name, json_t **dataset,
			  struct error *err)
{
	json_t *requested =
		json_pack("{s{ss ss} ss*}", "datasetReference", "projectId", name->project,
			  "datasetId", name->dataset, "location", bq->settings.location);

	if (bq->dry_run)
		log_note("would create dataset '%s.%s'", name->project, name->dataset);
	if (bq->dry_run || bq->is_read_only) {
		*dataset = requested;
		return 0;
	}
	struct bq_request request = {"POST", bq_build_url(bq, name->project, "datasets"),
				     .body = requested};
	int rc = bq_send_request(bq, &request, dataset, err);
	json_decref(requested);
	return rc < 0 && err->kind == ERR_CONFLICT ? get_dataset(bq, name, dataset, err) : rc;
}

char *bq_dataset_locate(struct bq *bq, const struct bq_table_name *name, bool may_create,
			struct error *err)
{
	json_t *dataset;
	int rc = get_dataset(bq, name, &dataset, err);
	bool missing = rc < 0 && err->kind == ERR_NOT_FOUND;

	if (missing && may_create && bq->settings.create_dataset)
		rc = create_dataset(bq, name, &dataset, err);
	else if (missing)
		error_add_hint(err,
			       "check the project and the dataset's name, or create it with %s",
			       may_create ? "--create-dataset --location LOCATION" : "'bq mk'");
	char *location = xstrdup_or_null(json_get_text(dataset, "location"));
	json_decref(dataset);
	if (location)
		return location;
	if (rc == 0)
		error_set(err, ERR_FAILED, "BigQuery gave no location for it");
	error_wrap(err, "cannot use dataset '%s.%s'", name->project, name->dataset);
	return NULL;
}
