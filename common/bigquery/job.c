#include "bigquery/job.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "cli/log.h"
#include "http/url.h"

#define PROCESS_LABEL "diffsync_process"
#define LONG_POLL_MS 10000
#define MIN_POLL_INTERVAL (40 * MILLISECOND)
#define MAX_POLL_INTERVAL (5 * SECOND)

void bq_job_release(struct bq_job *job)
{
	json_decref(job->resource);
	*job = (struct bq_job){0};
}

/* Takes ownership of `resource`, which may be NULL. */
static void parse_job(struct bq_job *job, json_t *resource)
{
	const json_t *failure = json_get_member(resource, "status.errorResult");
	const json_t *statistics = json_get_member(resource, "statistics");

	bq_job_release(job);
	*job = (struct bq_job){
		.resource = resource,
		.labels = json_get_member(resource, "configuration.labels"),
		.errors = json_get_member(resource, "status.errors"),
		.dml_statistics = json_get_member(statistics, "query.dmlStats"),
		.id = json_get_text(resource, "jobReference.jobId"),
		.error_reason = json_get_text(failure, "reason"),
		.error_message = json_get_text(failure, "message"),
		.bytes_billed = json_get_int(statistics, "query.totalBytesBilled", 0),
		.bytes_processed = json_get_int(statistics, "query.totalBytesProcessed", 0),
		.loaded_row_count = json_get_int(statistics, "load.outputRows", 0),
		.is_query = json_get_member(resource, "configuration.query") != NULL,
		.is_copy = json_get_member(resource, "configuration.copy") != NULL,
		.is_cancelled = json_has_text(failure, "reason", "stopped"),
		.applied_data_masking = json_is_true(
			json_get_member(statistics, "dataMaskingStatistics.dataMaskingApplied")),
		.applied_row_policies = json_is_true(json_get_member(
			statistics, "rowLevelSecurityStatistics.rowLevelSecurityApplied")),
	};
	if (json_has_text(resource, "status.state", "DONE"))
		job->state = failure ? BQ_JOB_FAILED : BQ_JOB_SUCCEEDED;
}

static int request_job(struct bq *bq, struct bq_request *request, struct bq_job *job,
		       struct error *err)
{
	json_t *resource;
	int rc = bq_send_request(bq, request, &resource, err);

	parse_job(job, resource);
	return rc;
}

json_t *bq_query_config_new(const struct bq *bq, const char *sql)
{
	return json_pack("{s{ss sb ss* ss*}}", "query", "query", sql, "useLegacySql", false,
			 "priority", bq->settings.priority, "maximumBytesBilled",
			 bq->settings.max_bytes_billed);
}

json_t *bq_query_config_new_with_destination(const struct bq *bq, const char *sql,
					     const struct bq_table_name *table,
					     const char *disposition)
{
	json_t *config = bq_query_config_new(bq, sql);

	json_object_update_new(json_get_member(config, "query"),
			       json_pack("{so ss ss}", "destinationTable", bq_name_to_json(table),
					 "writeDisposition", disposition, "createDisposition",
					 "CREATE_NEVER"));
	return config;
}

json_t *bq_copy_config_new(json_t *sources, const struct bq_table_name *table,
			   const char *disposition)
{
	return json_pack("{s{so so ss ss}}", "copy", "sourceTables", sources, "destinationTable",
			 bq_name_to_json(table), "writeDisposition", disposition,
			 "createDisposition", "CREATE_NEVER");
}

static void add_labels(const struct bq *bq, json_t *config)
{
	json_t *labels =
		json_pack("{ss ss}", "diffsync", log_get_tool_name(), PROCESS_LABEL, bq->process);

	/* Copied, since threads share the settings. */
	json_object_update_new(labels, json_deep_copy(bq->settings.labels));
	json_object_update(labels, json_get_member(config, "labels"));
	json_object_set_new(config, "labels", labels);
}

static void add_kms_key(const struct bq *bq, json_t *request)
{
	if (bq->kms_key)
		json_object_set_new(request, "destinationEncryptionConfiguration",
				    json_pack("{ss}", "kmsKeyName", bq->kms_key));
}

/* A SELECT without a destination writes a table too, which BigQuery keeps for a day. */
static void encrypt_output(const struct bq *bq, json_t *config)
{
	const char *kind;
	json_t *job;

	json_object_foreach(config, kind, job) {
		const char *sql = strcmp(kind, "query") == 0 ? json_get_text(job, "query") : "";

		if (json_get_member(job, "destinationTable") || strncmp(sql, "SELECT", 6) == 0)
			add_kms_key(bq, job);
	}
}

static void set_unfinished(struct bq *bq, const char *id, bool unfinished)
{
	struct list *ids = &bq->unfinished;

	pthread_mutex_lock(&bq->lock);
	for (size_t i = ids->count; i-- > 0;) {
		if (strcmp(ids->items[i], id) == 0) {
			free(ids->items[i]);
			ids->items[i] = ids->items[--ids->count];
		}
	}
	if (unfinished)
		list_append(ids, id);
	pthread_mutex_unlock(&bq->lock);
}

/* Outside the US and the EU, a job is found only with its location. */
static struct buf build_job_url(const struct bq *bq, const char *collection, const char *id,
				const char *action)
{
	struct buf url = bq_build_url(bq, bq->project, collection);

	url_add_escaped(&url, id);
	buf_add_text(&url, action);
	url_add_query(&url, "location", bq->location);
	return url;
}

struct buf bq_build_results_url(const struct bq *bq, const char *id)
{
	struct buf url = build_job_url(bq, "queries/", id, "");

	buf_printf(&url, "&timeoutMs=%d", LONG_POLL_MS);
	return url;
}

static int get_job(struct bq *bq, const char *id, struct bq_job *job, struct error *err)
{
	struct bq_request request = {.url = build_job_url(bq, "jobs/", id, "")};

	return request_job(bq, &request, job, err);
}

/* A job that is known to exist can still be "not found" for a while. */
static int get_known_job(struct bq *bq, const char *id, struct bq_job *job, struct error *err)
{
	struct backoff backoff = {0};

	while (get_job(bq, id, job, err) < 0) {
		if (err->kind != ERR_NOT_FOUND || backoff_wait(&backoff, 0, err) < 0) {
			bq->last_failure = BQ_FAILURE_JOB_UNREADABLE;
			return error_wrap(err, "cannot follow job %s", id);
		}
	}
	return 0;
}

/* Returns true as soon as a query ends. The result still comes from the job. */
static bool long_poll(struct bq *bq, const char *id)
{
	struct bq_request request = {.url = bq_build_results_url(bq, id), .is_best_effort = true};
	struct error ignored = {0};

	buf_add_text(&request.url, "&maxResults=0");
	return bq_send_request(bq, &request, NULL, &ignored) == 0;
}

static void record_bytes_billed(struct bq *bq, int64_t byte_count)
{
	bq->bytes_billed += byte_count;
	log_bytes_billed(byte_count);
}

static int wait_for_job(struct bq *bq, const char *id, struct bq_job *job, struct error *err)
{
	int64_t started = time_get_monotonic(), interval = MIN_POLL_INTERVAL;

	for (bool first = true; job->state == BQ_JOB_UNFINISHED; first = false) {

		/* Frequent polls at first, then about ten for each time the wait has doubled. */
		int64_t max_interval = SECOND + (time_get_monotonic() - started) / 10;

		if (!(job->is_query && first) && interrupt_sleep(interval, err) < 0)
			return -1;
		if (job->is_query && long_poll(bq, id))
			interval = MIN_POLL_INTERVAL;
		interval = interval * 3 < max_interval ? interval * 3 : max_interval;
		interval = interval < MAX_POLL_INTERVAL ? interval : MAX_POLL_INTERVAL;
		if (get_known_job(bq, id, job, err) < 0)
			return -1;
	}
	set_unfinished(bq, id, false);
	if (job->is_query && bq_job_is_ours(bq, job))
		record_bytes_billed(bq, job->bytes_billed);
	return 0;
}

static json_t *job_new(const struct bq *bq, const char *id, json_t *config)
{
	return json_pack("{s{ss ss* ss} sO}", "jobReference", "projectId", bq->project, "jobId", id,
			 "location", bq->location, "configuration", config);
}

static int insert_job(struct bq *bq, const json_t *requested, struct bq_job *job, struct error *err)
{
	struct bq_request request = {"POST", bq_build_url(bq, bq->project, "jobs"),
				     .body = requested};

	return request_job(bq, &request, job, err);
}

static int upload_job(struct bq *bq, const json_t *requested, const struct http_body *media,
		      struct bq_job *job, struct error *err)
{
	json_t *resource = NULL;
	int rc = bq_upload(bq, requested, media, &resource, err);

	parse_job(job, resource);
	return rc;
}

int bq_job_complete(struct bq *bq, const char *id, json_t *config, const struct http_body *media,
		    struct bq_job *job, struct error *err)
{
	json_t *requested = job_new(bq, id, config);

	encrypt_output(bq, config);
	add_labels(bq, config);
	set_unfinished(bq, id, true);
	log_verbose("starting job %s:%s.%s", bq->project, bq->location, id);
	int rc = media ? upload_job(bq, requested, media, job, err)
		       : insert_job(bq, requested, job, err);
	json_decref(requested);
	if (rc < 0 && err->kind == ERR_CONFLICT)
		rc = get_known_job(bq, id, job, err);
	if (rc == 0 && job->resource && !bq_job_is_ours(bq, job) && job->state == BQ_JOB_UNFINISHED)
		log_note("waiting for job %s of another run", id);
	return rc < 0 ? -1 : wait_for_job(bq, id, job, err);
}

int bq_job_wait(struct bq *bq, const char *id, struct bq_job *job, struct error *err)
{
	return get_job(bq, id, job, err) < 0 ? -1 : wait_for_job(bq, id, job, err);
}

bool bq_job_is_ours(const struct bq *bq, const struct bq_job *job)
{
	return json_has_text(job->labels, PROCESS_LABEL, bq->process);
}

int bq_job_check_result(struct bq *bq, const struct bq_job *job, struct error *err)
{
	const json_t *detail;
	size_t i;

	if (job->state != BQ_JOB_FAILED)
		return 0;
	error_set(err, ERR_FAILED, "%s", job->error_message ?: "failed without a message");
	/* A load's summary only counts the bad rows; the next entry says what was wrong. */
	json_array_foreach(job->errors, i, detail) {
		const char *more = json_get_text(detail, "message");

		if (more && !strstr(err->message, more)) {
			error_set(err, ERR_FAILED, "%s; %s", err->message, more);
			break;
		}
	}
	error_wrap(err, "job %s", job->id);
	return bq_explain_failure(bq, job->error_reason, err);
}

int bq_job_run(struct bq *bq, json_t *config, const struct http_body *media, struct bq_job *job,
	       struct error *err)
{
	struct backoff backoff = {0};
	struct bq_job done = {0};
	bool again;
	int rc;

	do {
		char id[sizeof("diffsync_") + RUN_ID_BUFFER_SIZE];

		run_id_generate(stpcpy(id, "diffsync_"));
		rc = bq_job_complete(bq, id, config, media, &done, err);
		/* Only a job that is known to have failed may run under another id. */
		again = rc == 0 && (rc = bq_job_check_result(bq, &done, err)) < 0 &&
			err->kind == ERR_RETRY;
	} while (again && backoff_wait(&backoff, 0, err) == 0);
	if (job && rc == 0)
		parse_job(job, json_incref(done.resource));
	bq_job_release(&done);
	return rc;
}

static int wait_for_rows(struct bq *bq, json_t **reply, struct error *err)
{
	char *id = xstrdup_or_null(json_get_text(*reply, "jobReference.jobId"));
	struct bq_job job = {0};

	if (!id)
		return error_set(err, ERR_RETRY, "BigQuery gave neither rows nor a job");
	set_unfinished(bq, id, true);
	int rc = get_known_job(bq, id, &job, err);
	if (rc == 0 && (rc = wait_for_job(bq, id, &job, err)) == 0)
		rc = bq_job_check_result(bq, &job, err);
	while (rc == 0 && !json_is_true(json_get_member(*reply, "jobComplete"))) {
		struct bq_request request = {.url = bq_build_results_url(bq, id)};

		json_decref(*reply);
		rc = bq_send_request(bq, &request, reply, err);
	}
	bq_job_release(&job);
	free(id);
	return rc;
}

int bq_query_run(struct bq *bq, const char *sql, json_t **reply, struct error *err)
{
	json_t *body = json_pack("{ss sb ss si ss*}", "query", sql, "useLegacySql", false,
				 "location", bq->location, "timeoutMs", LONG_POLL_MS,
				 "maximumBytesBilled", bq->settings.max_bytes_billed);
	struct backoff backoff = {0};
	int rc;

	add_kms_key(bq, body);
	add_labels(bq, body);
	log_verbose("running query: %s", sql);
	*reply = NULL;
	do {
		struct bq_request request = {"POST", bq_build_url(bq, bq->project, "queries"),
					     .body = body};

		json_decref(*reply);
		rc = bq_send_request(bq, &request, reply, err);
		if (rc == 0 && json_is_true(json_get_member(*reply, "jobComplete")))
			record_bytes_billed(bq, json_get_int(*reply, "totalBytesBilled", 0));
		else if (rc == 0)
			rc = wait_for_rows(bq, reply, err);
	} while (rc < 0 && *reply && err->kind == ERR_RETRY && backoff_wait(&backoff, 0, err) == 0);
	json_decref(body);
	if (rc < 0) {
		json_decref(*reply);
		*reply = NULL;
	}
	return rc;
}

const char *bq_query_get_value(const json_t *reply, size_t row, size_t column)
{
	const json_t *cells =
		json_get_member(json_array_get(json_get_member(reply, "rows"), row), "f");

	return json_get_text(json_array_get(cells, column), "v");
}

int bq_query_dry_run(struct bq *bq, const json_t *config, struct bq_job *job, struct error *err)
{
	json_t *dry = json_deep_copy(config), *requested = job_new(bq, NULL, dry);

	encrypt_output(bq, dry);
	json_object_del(json_get_member(dry, "query"), "maximumBytesBilled"); /* it bills nothing */
	json_object_set_new(dry, "dryRun", json_true());
	int rc = insert_job(bq, requested, job, err);
	json_decref(requested);
	json_decref(dry);
	return rc;
}

int64_t bq_query_estimate_bytes(struct bq *bq, const json_t *config, struct error *err)
{
	struct bq_job job = {0};
	int64_t bytes = bq_query_dry_run(bq, config, &job, err) < 0 ? -1 : job.bytes_processed;

	bq_job_release(&job);
	return bytes;
}

static void cancel_job(struct bq *bq, const char *id, const struct bq_job *job)
{
	struct error err = {0};

	/* A cancelled copy can commit and still report an error. The next run would then append
	 * the same rows again. */
	if (job->is_copy) {
		log_verbose("copy job %s is not cancelled, and may still commit", id);
		return;
	}
	struct bq_request request = {"POST", build_job_url(bq, "jobs/", id, "/cancel"),
				     .is_best_effort = true};
	if (bq_send_request(bq, &request, NULL, &err) < 0)
		log_note("job %s may still be running: %s", id, err.message);
}

void bq_cancel_jobs(struct bq *bq)
{
	interrupt_reset();
	for (size_t i = 0; i < bq->unfinished.count; i++) {
		const char *id = bq->unfinished.items[i];
		struct bq_request get = {.url = build_job_url(bq, "jobs/", id, ""),
					 .is_best_effort = true};
		struct error err = {0};
		struct bq_job job = {0};

		/* The id of a commit may have gone to another run, whose job must go on. */
		if (request_job(bq, &get, &job, &err) == 0 && bq_job_is_ours(bq, &job))
			cancel_job(bq, id, &job);
		bq_job_release(&job);
	}
	list_release(&bq->unfinished);
}
