#include "bigquery/client.h"

#include "base/memory.h"
#include "base/random.h"
#include "http/url.h"

#include <inttypes.h>

#define BEST_EFFORT_ATTEMPTS 3

int bq_open(struct bq *bq, json_t *settings, bool dry_run, struct error *err)
{
	*bq = (struct bq){
		.settings = bq_settings_from_json(settings),
		.dry_run = dry_run,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	snprintf(bq->process, sizeof(bq->process), "%016" PRIx64, get_random_bits());
	bq->gcp = gcp_open(err);
	return bq->gcp ? 0 : -1;
}

void bq_close(struct bq *bq)
{
	gcp_free(bq->gcp);
	bq_settings_release(&bq->settings);
	free(bq->project);
	free(bq->location);
	free(bq->kms_key);
	list_release(&bq->unfinished);
}

int bq_resolve_name(struct bq *bq, struct bq_table_name *name, const char *text, struct error *err)
{
	if (bq_name_parse(name, text, err) < 0)
		return -1;
	if (name->project[0])
		return 0;
	const char *project = gcp_get_default_project(bq->gcp, err);
	if (!project)
		return error_wrap(err, "'%s' names no project", text);
	char *qualified = xasprintf("%s.%s", project, text);
	int rc = bq_name_parse(name, qualified, err);
	free(qualified);
	return rc;
}

struct buf bq_build_url(const struct bq *bq, const char *project, const char *path)
{
	struct buf url = {0};

	buf_printf(&url, "%s/bigquery/v2/projects/", gcp_get_bigquery_origin(bq->gcp));
	url_add_escaped(&url, project);
	buf_printf(&url, "/%s", path);
	return url;
}

static int send_best_effort(struct bq *bq, const struct http_request *request,
			    struct gcp_reply *reply, struct error *err)
{
	struct backoff backoff = {0};

	for (int attempt = 1;; attempt++) {
		int rc = gcp_try(bq->gcp, request, reply, err);

		if (rc <= 0)
			return rc;
		if (attempt == BEST_EFFORT_ATTEMPTS ||
		    strcmp(reply->reason, "rateLimitExceeded") == 0 ||
		    backoff_wait(&backoff, 0, err) < 0)
			return -1;
	}
}

enum bq_failure bq_classify_failure(const char *reason, const char *message)
{
	static const char *const transient_reasons[] = {"jobBackendError", "jobInternalError",
							"jobRateLimitExceeded"};
	/* These failures have no reason code of their own. */
	static const struct {
		const char *text;
		enum bq_failure failure;
	} patterns[] = {
		{"Concurrent conflicting update", BQ_FAILURE_TRANSIENT},
		{"Could not serialize access", BQ_FAILURE_TRANSIENT},
		{"Too many concurrent WRITE_TRUNCATE jobs", BQ_FAILURE_TRANSIENT},
		{"Too many DML statements outstanding", BQ_FAILURE_TRANSIENT},
		{"Transaction is aborted due to concurrent update", BQ_FAILURE_TRANSIENT},
		{STAGING_CHANGED_MESSAGE, BQ_FAILURE_STAGING_CHANGED},
		{"Too many partitions", BQ_FAILURE_TOO_MANY_PARTITIONS},
		{"free tier", BQ_FAILURE_DML_NEEDS_BILLING},
	};

	if (gcp_reason_is_transient(reason))
		return BQ_FAILURE_TRANSIENT;
	for (size_t i = 0; i < ARRAY_LENGTH(transient_reasons); i++)
		if (strcmp(reason, transient_reasons[i]) == 0)
			return BQ_FAILURE_TRANSIENT;
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
		if (strcasestr(message, patterns[i].text))
			return patterns[i].failure;
	return BQ_FAILURE_OTHER;
}

int bq_send_http(struct bq *bq, const struct http_request *request, struct gcp_reply *reply,
		 struct error *err)
{
	struct backoff backoff = {0};

	while (gcp_send(bq->gcp, request, reply, err) < 0)
		if (err->kind != ERR_FAILED ||
		    bq_classify_failure(reply->reason, err->message) != BQ_FAILURE_TRANSIENT ||
		    backoff_wait(&backoff, 0, err) < 0)
			return -1;
	return 0;
}

int bq_send_request(struct bq *bq, struct bq_request *request, json_t **reply, struct error *err)
{
	struct http_request http = {.method = request->method, .url = buf_get_text(&request->url)};
	struct gcp_reply got = {0};
	struct buf body = {0};

	if (request->body) {
		buf_add_json(&body, request->body);
		http.body = (struct http_body){.data = body.data, .length = body.length};
		http_add_header(&http.headers, "Content-Type: application/json");
	}
	if (request->etag)
		http_add_header(&http.headers, "If-Match: %s", request->etag);
	int rc = request->is_best_effort ? send_best_effort(bq, &http, &got, err)
					 : bq_send_http(bq, &http, &got, err);
	if (rc < 0)
		bq_explain_failure(bq, got.reason, err);
	else if (reply && !json_is_object(got.json))
		rc = error_set(err, ERR_RETRY, "BigQuery's reply is not JSON");
	if (rc < 0 && request->etag && got.http.status == 412)
		err->kind = ERR_CONFLICT;
	if (reply)
		*reply = rc < 0 ? NULL : json_incref(got.json);
	gcp_reply_release(&got);
	list_release(&http.headers);
	buf_release(&body);
	buf_release(&request->url);
	return rc;
}

int bq_explain_failure(struct bq *bq, const char *reason, struct error *err)
{
	static const struct {
		const char *reason, *hint;
	} hints[] = {
		{"billingNotEnabled",
		 "enable billing on the project, since the BigQuery sandbox has no DML; "
		 "'bq-merge --strategy rewrite' needs none, but each run writes the whole table, "
		 "which may count against the sandbox's lifetime storage limit of 10 GiB"},
		{"bytesBilledLimitExceeded", "raise --max-bytes-billed; --dry-run shows the cost, "
					     "and a partitioned table makes merges cheaper"},
		{"quotaExceeded", "a table takes 1,500 loads, copies and rewrites a day: run less "
				  "often, or see the project's quotas"},
		{"responseTooLarge", "compare a range of keys at a time, with 'db-extract --where' "
				     "and 'bq-diff --target-where'"},
		{"accessNotConfigured", "enable the BigQuery API in the project"},
		{"stopped", "the job was cancelled; rerunning the pipeline is safe"},
	};
	enum bq_failure failure = bq_classify_failure(reason ?: "", err->message);

	bq->last_failure = failure;
	if (!reason || err->kind == ERR_INTERRUPTED)
		return -1;
	/* HTTP 412 also reports a required encryption key and a failover dataset. */
	if (err->kind == ERR_CONFLICT && strcmp(reason, "duplicate") != 0)
		err->kind = ERR_FAILED;
	if (failure == BQ_FAILURE_TRANSIENT) {
		err->kind = ERR_RETRY;
		return -1;
	}
	if (failure == BQ_FAILURE_TOO_MANY_PARTITIONS)
		return error_add_hint(
			err, "one job can write at most 4,000 partitions: create the table "
			     "with a larger unit, as in --partition-by COL:month, or load "
			     "it in ranges of that column with 'db-extract --where'");
	if (strcmp(reason, "accessDenied") == 0)
		error_add_hint(err,
			       "give %s roles/bigquery.dataEditor on the dataset, and "
			       "roles/bigquery.jobUser on the project that runs the jobs (%s; see "
			       "--billing-project)",
			       gcp_get_identity(bq->gcp),
			       bq->project ? bq->project : "the table's");
	for (size_t i = 0; i < ARRAY_LENGTH(hints); i++)
		if (strcmp(reason, hints[i].reason) == 0)
			error_add_hint(err, "%s", hints[i].hint);
	return -1;
}
