/* One run's connection to BigQuery. Threads may share it once a target has been opened. */
#pragma once
#include "bigquery/settings.h"
#include "bigquery/table_name.h"
#include "gcp/gcp.h"
#include "protocol/header.h"

#include <pthread.h>

/* The argument of ERROR() in a statement that finds a row of another load in named staging. */
#define STAGING_CHANGED_MESSAGE "the staging table was changed or replaced after it was sealed"

/* The causes of failure that callers act on. */
enum bq_failure {
	BQ_FAILURE_OTHER,
	BQ_FAILURE_TRANSIENT,
	BQ_FAILURE_TOO_MANY_PARTITIONS,
	BQ_FAILURE_DML_NEEDS_BILLING,
	BQ_FAILURE_STAGING_CHANGED,
	BQ_FAILURE_JOB_UNREADABLE, /* a job exists, but jobs.get fails */
};

struct bq {
	struct gcp *gcp;
	struct bq_settings settings;
	bool dry_run;
	bool is_read_only; /* --create-dataset then accepts a missing dataset, and creates none */
	char *project, *location; /* where jobs run; bq_target_open() sets them */
	char *kms_key;		  /* the target's own, or NULL; it encrypts all that jobs write */
	char process[RUN_ID_BUFFER_SIZE]; /* labels our jobs, to tell them from another run's */
	_Atomic int64_t bytes_billed;
	_Atomic enum bq_failure last_failure; /* of any thread's request or job */
	pthread_mutex_t lock;
	struct list unfinished; /* the ids of jobs that may be running */
};

/* `settings` is from bq_settings_new(). Call bq_close() even after a failure. */
MUST_CHECK int bq_open(struct bq *bq, json_t *settings, bool dry_run, struct error *err);
void bq_close(struct bq *bq); /* accepts {0} */
/* bq_name_parse(), in the default project if the text names none. */
MUST_CHECK int bq_resolve_name(struct bq *bq, struct bq_table_name *name, const char *text,
			       struct error *err);

struct bq_request {
	const char *method; /* NULL means GET */
	struct buf url;	    /* bq_send_request() releases it */
	const json_t *body;
	const char *etag; /* for If-Match */
	/* For cleanup, which must not delay a run: retries at most twice, and never waits
	 * out a rate limit. */
	bool is_best_effort;
};

/* Starts a URL: ORIGIN/bigquery/v2/projects/PROJECT/PATH. */
struct buf bq_build_url(const struct bq *bq, const char *project, const char *path);
/* Sends it as gcp_call() does, with the hints for a failure added. `reply` may be NULL.
 * ERR_CONFLICT means that the resource already exists, or that `etag` does not match. */
MUST_CHECK int bq_send_request(struct bq *bq, struct bq_request *request, json_t **reply,
			       struct error *err);
/* gcp_send(), which also repeats a request that failed because its job did, if that is transient.
 */
MUST_CHECK int bq_send_http(struct bq *bq, const struct http_request *request,
			    struct gcp_reply *reply, struct error *err);
/* From the reason code and the message that BigQuery reported. */
enum bq_failure bq_classify_failure(const char *reason, const char *message);
/* Classifies the failure that BigQuery reported with `reason`, which may be NULL, and the message
 * in `err`. Sets `bq->last_failure` and the kind and hint of `err`. Returns -1. */
int bq_explain_failure(struct bq *bq, const char *reason, struct error *err);
