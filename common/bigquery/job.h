/* Running jobs. A `config` is the API's JobConfiguration. BigQuery runs each job id at most once,
 * so a request can be repeated until its outcome is known. */
#pragma once
#include "bigquery/upload.h"

#define MIN_BILLED ((int64_t)(10 * MIB)) /* for each table that a query reads */

enum bq_job_state { BQ_JOB_UNFINISHED, BQ_JOB_SUCCEEDED, BQ_JOB_FAILED };

/* The API's Job resource. A function that fills one releases its contents first, so it starts as
 * {0}. */
struct bq_job {
	json_t *resource; /* owned; the rest point into it */
	json_t *labels, *errors, *dml_statistics;
	const char *id, *error_reason, *error_message;
	enum bq_job_state state;
	int64_t bytes_billed, bytes_processed, loaded_row_count;
	bool is_query, is_copy, is_cancelled, applied_row_policies, applied_data_masking;
};

void bq_job_release(struct bq_job *job);

/* A query, with the settings' priority and limit on bytes. */
json_t *bq_query_config_new(const struct bq *bq, const char *sql);
/* The same with its result written to an existing table. */
json_t *bq_query_config_new_with_destination(const struct bq *bq, const char *sql,
					     const struct bq_table_name *table,
					     const char *disposition);
/* A copy of the tables in the array of TableReferences, of which it takes ownership. */
json_t *bq_copy_config_new(json_t *sources, const struct bq_table_name *table,
			   const char *disposition);

/* Starts the job `id`, unless a job has that id already, and gives whichever it is once it is
 * done, well or badly. `media` may be NULL. Adds labels and the key to `config`. */
MUST_CHECK int bq_job_complete(struct bq *bq, const char *id, json_t *config,
			       const struct http_body *media, struct bq_job *job,
			       struct error *err);
/* Gives the job `id` once it is done. ERR_NOT_FOUND if there is none. */
MUST_CHECK int bq_job_wait(struct bq *bq, const char *id, struct bq_job *job, struct error *err);
bool bq_job_is_ours(const struct bq *bq, const struct bq_job *job);
/* Whether a job that is done succeeded. ERR_RETRY means that it is worth running under a new id. */
MUST_CHECK int bq_job_check_result(struct bq *bq, const struct bq_job *job, struct error *err);
/* Runs a job to success, under a new id after each failure that is transient. `job` may be NULL. */
MUST_CHECK int bq_job_run(struct bq *bq, json_t *config, const struct http_body *media,
			  struct bq_job *job, struct error *err);
/* Runs a query that changes nothing, and gives the reply that holds its first page of "rows". */
MUST_CHECK int bq_query_run(struct bq *bq, const char *sql, json_t **reply, struct error *err);
/* Starts the URL, with a query string, of the rows that the job `id` gave. */
struct buf bq_build_results_url(const struct bq *bq, const char *id);
/* The text of a value in such a reply, or NULL for SQL's NULL. */
const char *bq_query_get_value(const json_t *reply, size_t row, size_t column);
/* Fills `job` from a dry run of the query. */
MUST_CHECK int bq_query_dry_run(struct bq *bq, const json_t *config, struct bq_job *job,
				struct error *err);
/* The bytes that a query would process, by a dry run, or -1. */
MUST_CHECK int64_t bq_query_estimate_bytes(struct bq *bq, const json_t *config, struct error *err);
/* After a failure or a signal: lets requests be made again, and cancels our unfinished jobs,
 * except copy jobs. */
void bq_cancel_jobs(struct bq *bq);
