#include "aws/glue.h"

#include "http/retry.h"

#define CODE_EXISTS "AlreadyExistsException"
#define CODE_NOT_FOUND "EntityNotFoundException"
#define CODE_CONFLICT "ConcurrentModificationException"
#define PAGE_SIZE 1000
#define SHORT_PAGE_SIZE 100
/* Glue allows 1,000, but each comes with all its columns. */
#define GET_BATCH_SIZE 250

static const char *const table_members[] = {
	"Name",	     "Description",	  "Owner",	   "LastAccessTime",   "LastAnalyzedTime",
	"Retention", "StorageDescriptor", "PartitionKeys", "ViewOriginalText", "ViewExpandedText",
	"TableType", "Parameters",	  "TargetTable",   "FederatedTable",   "ViewDefinition",
	NULL,
};
static const char *const partition_members[] = {
	"Values", "LastAccessTime", "LastAnalyzedTime", "StorageDescriptor", "Parameters", NULL,
};
static const char *const key_members[] = {"Values", NULL};

static const struct batch_call {
	const char *action, *list, *tolerated;
	size_t max;
} batch_calls[] = {
	[GLUE_CREATE] = {"BatchCreatePartition", "PartitionInputList", CODE_EXISTS, 100},
	[GLUE_UPDATE] = {"BatchUpdatePartition", "Entries", "", 100},
	[GLUE_DELETE] = {"BatchDeletePartition", "PartitionsToDelete", CODE_NOT_FOUND, 25},
};

int glue_open(struct glue *glue, const char *database, const char *table, const char *region,
	      struct error *err)
{
	*glue = (struct glue){
		{.name = "glue", .target = "AWSGlue", .version = "1.1"}, database, table};
	return json_service_open(&glue->service, region, err);
}

void glue_release(struct glue *glue)
{
	json_service_release(&glue->service);
}

/* Glue rejects an input that has the members which only its outputs have. */
static json_t *copy_members(const json_t *object, const char *const *members)
{
	json_t *copy = json_object();

	for (; *members; members++)
		if (json_object_get(object, *members))
			json_object_set(copy, *members, json_object_get(object, *members));
	return copy;
}

static bool is_transient_error(const char *action, const char *code)
{
	/* An update must start again from the other writer's version. */
	if (strcmp(code, CODE_CONFLICT) == 0)
		return strcmp(action, "UpdateTable") != 0;
	return !strcmp(code, "InternalServiceException") ||
	       !strcmp(code, "OperationTimeoutException") || !strcmp(code, "ThrottlingException");
}

/* Takes ownership of `request`. Returns the reply, or NULL. */
static json_t *call_action(struct glue *glue, const char *action, json_t *request,
			   struct error *err)
{
	struct aws_reply reply = {0};
	struct backoff backoff = {0};
	json_t *response = NULL;
	int rc;

	while ((rc = json_service_call(&glue->service, action, request, NULL, &reply, err)) < 0 &&
	       err->kind == ERR_FAILED && is_transient_error(action, reply.code) &&
	       backoff_wait(&backoff, 0, err) == 0)
		continue;
	if (rc == 0 && reply.http.body.length == 0)
		response = json_object();
	else if (rc == 0)
		response = json_parse(reply.http.body.data, reply.http.body.length, err);
	else if (aws_code_is(&reply, CODE_NOT_FOUND))
		err->kind = ERR_NOT_FOUND;
	else if (err->kind == ERR_FAILED &&
		 (aws_code_is(&reply, CODE_EXISTS) || aws_code_is(&reply, CODE_CONFLICT)))
		err->kind = ERR_CONFLICT;
	aws_reply_release(&reply);
	json_decref(request);
	return response;
}

static int execute_action(struct glue *glue, const char *action, json_t *request, struct error *err)
{
	json_t *response = call_action(glue, action, request, err);
	int rc = response ? 0 : -1;

	json_decref(response);
	return rc;
}

int glue_get_table(struct glue *glue, json_t **table, struct error *err)
{
	json_t *response = call_action(
		glue, "GetTable",
		json_pack("{ss ss}", "DatabaseName", glue->database, "Name", glue->table), err);

	*table = json_incref(json_get_member(response, "Table"));
	if (response) {
		json_decref(response);
		return *table ? 1 : error_set(err, ERR_FAILED, "the reply has no table");
	}
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	error_clear(err);
	return 0;
}

static json_t *build_table_request(const struct glue *glue, const json_t *table)
{
	return json_pack("{ss so}", "DatabaseName", glue->database, "TableInput",
			 copy_members(table, table_members));
}

int glue_create_table(struct glue *glue, json_t *table, struct error *err)
{
	if (execute_action(glue, "CreateTable", build_table_request(glue, table), err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	json_t *request = json_pack("{s{ss}}", "DatabaseInput", "Name", glue->database);
	if (execute_action(glue, "CreateDatabase", request, err) < 0 && err->kind != ERR_CONFLICT)
		return -1;
	error_clear(err);
	return execute_action(glue, "CreateTable", build_table_request(glue, table), err);
}

int glue_update_table(struct glue *glue, json_t *table, struct error *err)
{
	json_t *request = build_table_request(glue, table);

	if (json_get_member(table, "VersionId"))
		json_object_set(request, "VersionId", json_get_member(table, "VersionId"));
	return execute_action(glue, "UpdateTable", request, err);
}

/* Takes ownership of `value`. */
static json_t *build_partition_request(const struct glue *glue, const char *name, json_t *value)
{
	return json_pack("{ss ss so}", "DatabaseName", glue->database, "TableName", glue->table,
			 name, value);
}

static int visit_partitions(const json_t *response, glue_visitor *visit, void *context,
			    struct error *err)
{
	const json_t *partitions = json_get_member(response, "Partitions");

	for (size_t i = 0; i < json_array_size(partitions); i++)
		if (visit(context, json_array_get(partitions, i), err) < 0)
			return -1;
	return response ? 0 : -1;
}

int glue_list_partitions(struct glue *glue, bool first_page_only, glue_visitor *visit,
			 void *context, struct error *err)
{
	json_t *response = NULL;
	const char *token = NULL;
	int rc;

	do {
		json_t *request = build_partition_request(
			glue, "MaxResults",
			json_integer(first_page_only ? SHORT_PAGE_SIZE : PAGE_SIZE));

		json_object_set_new(request, "ExcludeColumnSchema", json_true());
		if (token)
			json_object_set_new(request, "NextToken", json_string(token));
		json_decref(response);
		response = call_action(glue, "GetPartitions", request, err);
		rc = visit_partitions(response, visit, context, err);
		bool has_enough =
			first_page_only && json_array_size(json_get_member(response, "Partitions"));
		token = has_enough ? NULL : json_get_text(response, "NextToken");
	} while (rc == 0 && token && *token);
	json_decref(response);
	return rc;
}

/* Takes ownership of `keys`. */
static int get_batch(struct glue *glue, json_t *keys, glue_visitor *visit, void *context,
		     struct error *err)
{
	struct backoff backoff = {0};
	int rc = 0;

	while (rc == 0 && json_array_size(keys)) {
		size_t requested_count = json_array_size(keys);
		json_t *response =
			call_action(glue, "BatchGetPartition",
				    build_partition_request(glue, "PartitionsToGet", keys), err);

		rc = visit_partitions(response, visit, context, err);
		keys = json_incref(json_get_member(response, "UnprocessedKeys"));
		json_decref(response);
		if (rc == 0 && json_array_size(keys) >= requested_count) {
			error_set(err, ERR_RETRY,
				  "Glue left every requested partition unprocessed");
			rc = backoff_wait(&backoff, 0, err);
		}
	}
	json_decref(keys);
	return rc;
}

int glue_get_partitions(struct glue *glue, const json_t *requested, glue_visitor *visit,
			void *context, struct error *err)
{
	for (size_t i = 0; i < json_array_size(requested);) {
		json_t *keys = json_array();

		while (i < json_array_size(requested) && json_array_size(keys) < GET_BATCH_SIZE)
			json_array_append_new(
				keys, copy_members(json_array_get(requested, i++), key_members));
		if (get_batch(glue, keys, visit, context, err) < 0)
			return -1;
	}
	return 0;
}

static json_t *build_batch_item(enum glue_change change, const json_t *partition)
{
	json_t *input =
		copy_members(partition, change == GLUE_DELETE ? key_members : partition_members);

	if (change != GLUE_UPDATE)
		return input;
	return json_pack("{sO so}", "PartitionValueList", json_get_member(partition, "Values"),
			 "PartitionInput", input);
}

/* Failed items come inside a success. The error is ERR_RETRY if all of them are transient. */
static int check_items(const struct batch_call *batch, const json_t *errors, json_t *unchanged,
		       struct error *err)
{
	const json_t *item;
	int rc = 0;
	size_t i;

	json_array_foreach(errors, i, item) {
		const char *code = json_get_text(item, "ErrorDetail.ErrorCode") ?: "no code";
		json_t *values = json_get_member(item, "PartitionValues")
					 ?: json_get_member(item, "PartitionValueList");
		bool is_transient = is_transient_error(batch->action, code);
		struct buf name = {0};

		if (values && !strcmp(code, batch->tolerated)) {
			json_array_append_new(unchanged, json_pack("{sO}", "Values", values));
			continue;
		}
		buf_add_json(&name, values);
		rc = error_set(err, is_transient ? ERR_RETRY : ERR_FAILED, "partition %s: %s (%s)",
			       buf_get_text(&name),
			       json_get_text(item, "ErrorDetail.ErrorMessage") ?: "rejected", code);
		buf_release(&name);
		if (!is_transient)
			break;
	}
	return rc;
}

/* Each change can be repeated, so a batch is simply sent again. */
static int send_batch(struct glue *glue, const struct batch_call *batch, json_t *items,
		      json_t *unchanged, struct error *err)
{
	json_t *tolerated = json_array();
	struct backoff backoff = {0};
	int rc;

	for (;;) {
		json_t *response = call_action(
			glue, batch->action,
			build_partition_request(glue, batch->list, json_incref(items)), err);

		json_array_clear(tolerated);
		rc = response ? check_items(batch, json_get_member(response, "Errors"), tolerated,
					    err)
			      : -1;
		/* Without a response, call_action() has used up the retry time. */
		bool may_repeat = response && rc < 0 && err->kind == ERR_RETRY;
		json_decref(response);
		if (!may_repeat || backoff_wait(&backoff, 0, err) < 0)
			break;
	}
	json_array_extend(unchanged, tolerated);
	json_decref(tolerated);
	return rc;
}

int glue_change_partitions(struct glue *glue, enum glue_change change, const json_t *partitions,
			   json_t *unchanged, struct error *err)
{
	const struct batch_call *batch = &batch_calls[change];
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < json_array_size(partitions);) {
		json_t *items = json_array();

		while (i < json_array_size(partitions) && json_array_size(items) < batch->max)
			json_array_append_new(
				items, build_batch_item(change, json_array_get(partitions, i++)));
		rc = send_batch(glue, batch, items, unchanged, err);
		json_decref(items);
	}
	return rc;
}
