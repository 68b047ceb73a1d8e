#include "scheduler.h"

#include "base/calendar.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "base/workers.h"
#include "console.h"
#include "missing_targets.h"
#include "table_sync.h"

#include <stdatomic.h>
#include <time.h>

#define REDRAW_NANOSECONDS 250000000

struct scheduler {
	struct task_list *list;
	const struct option_registry *registry;
	const struct sync_settings *settings;
	atomic_size_t next_index;
	int64_t started;
};

static void *run_tasks(void *context)
{
	struct scheduler *scheduler = context;

	for (size_t index; (index = scheduler->next_index++) < scheduler->list->count;) {
		struct table_task *task = &scheduler->list->tasks[index];

		if (task->result == RESULT_NONE)
			table_sync_run(task, scheduler->registry);
		else
			console_set_phase(task, NULL);
	}
	return NULL;
}

static void join_thread(pthread_t thread)
{
	struct timespec deadline;

	for (;;) {
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_nsec += REDRAW_NANOSECONDS;
		deadline.tv_sec += deadline.tv_nsec / 1000000000;
		deadline.tv_nsec %= 1000000000;
		if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
			return;
		console_redraw_progress();
	}
}

static int run_threads(struct scheduler *scheduler, struct error *err)
{
	size_t job_count = MIN((size_t)scheduler->settings->jobs, scheduler->list->count),
	       started_count = 0;
	pthread_t *threads = xcalloc(job_count + 1, sizeof(*threads));

	while (started_count < job_count &&
	       thread_start(&threads[started_count], run_tasks, scheduler, err) == 0)
		started_count++;
	for (size_t i = 0; i < started_count; i++)
		join_thread(threads[i]);
	free(threads);
	return started_count || !job_count ? 0 : -1;
}

/* A run that is killed leaves the strategy that it wrote by, and no table that seems up to date. */
static void record_start(const struct scheduler *scheduler, const struct table_task *task,
			 struct sync_status *status)
{
	struct table_status saved = {0};

	sync_status_get_table(status, task->target, &saved);
	/* Until the table has been rebuilt, its rows still have the old key. */
	struct table_status next =
		scheduler->settings->action == ACTION_RESYNC ? saved : task->status;
	next.synced_version = NULL;
	next.bytes_billed = saved.bytes_billed;
	next.last_run = scheduler->started;
	next.result = saved.result == RESULT_FAILED ? RESULT_FAILED : RESULT_UNFINISHED;
	sync_status_put_table(status, task->target, &next);
	table_status_release(&saved);
}

static void record_starts(void *context, struct sync_status *status)
{
	const struct scheduler *scheduler = context;

	for (size_t i = 0; i < scheduler->list->count; i++)
		if (scheduler->list->tasks[i].is_started)
			record_start(scheduler, &scheduler->list->tasks[i], status);
}

static bool saves_status(const struct sync_settings *settings)
{
	return settings->state_prefix && settings_allow_writes(settings);
}

int scheduler_run(struct task_list *list, const struct option_registry *registry, struct error *err)
{
	struct scheduler scheduler = {list, registry, registry->settings, 0, time_get_now()};
	const struct sync_settings *settings = registry->settings;
	bool has_work = false;
	int rc = 0;

	if (!settings->print)
		find_missing_targets(list, settings);
	for (struct table_task *task = list->tasks; task < list->tasks + list->count; task++) {
		task->is_started = task->result == RESULT_NONE &&
				   settings->action != ACTION_CHECK &&
				   !table_sync_is_idle(task, settings);
		if (!task->is_started)
			continue;
		table_status_set_text(&task->status.synced_version, NULL);
		task->status.last_run = scheduler.started;
		has_work = true;
	}
	if (has_work && saves_status(settings))
		rc = sync_status_update(settings->state_prefix, record_starts, &scheduler, err);
	console_start_progress(settings->print ? 0 : list->count);
	if (rc == 0)
		rc = run_threads(&scheduler, err);
	for (size_t i = 0; i < list->count; i++)
		if (list->tasks[i].result == RESULT_NONE)
			list->tasks[i].result = RESULT_FAILED;
	return rc < 0 ? -1 : interrupt_check(err);
}

/* `saved` may be from a run that overlapped this one. */
static void merge_result(const struct table_task *task, const struct table_status *saved,
			 struct table_status *next)
{
	int64_t now = time_get_now();

	next->result = task->result;
	next->last_run = now;
	next->last_success = task->result == RESULT_OK ? now : saved->last_success;
	next->error = task->result == RESULT_FAILED ? next->error : NULL;
	next->data_time = MAX(next->data_time, saved->data_time);
	next->last_verification = MAX(next->last_verification, saved->last_verification);
}

static void record_result(const struct table_task *task, enum sync_action action,
			  struct sync_status *status)
{
	struct table_status saved = {0};

	sync_status_get_table(status, task->target, &saved);
	bool has_overlapped = saved.last_run != task->status.last_run;
	if (has_overlapped && !task->is_started && action != ACTION_CHECK) {
		table_status_release(&saved); /* the other run knows better */
		return;
	}
	/* Borrows its strings. A check changes nothing, and a failed resync has rebuilt nothing. */
	struct table_status next = action == ACTION_CHECK ? saved : task->status;
	if (has_overlapped || (action == ACTION_CHECK && task->result != RESULT_OK))
		next.synced_version = NULL;
	if (action == ACTION_RESYNC && task->result != RESULT_OK) {
		next.strategy = saved.strategy;
		next.key = saved.key;
		next.cursor = saved.cursor;
		next.filter = saved.filter;
	}
	if (action != ACTION_CHECK)
		merge_result(task, &saved, &next);
	else if (task->result == RESULT_OK)
		next.last_verification = task->status.last_verification;
	else if (task->result == RESULT_DIFFERS && saved.result != RESULT_FAILED)
		next.result = RESULT_DIFFERS;
	next.bytes_billed = saved.bytes_billed + task->totals.bytes_billed;
	next.billed_since = saved.billed_since ?: time_get_now();
	if (action != ACTION_CHECK || saved.name)
		sync_status_put_table(status, task->target, &next);
	table_status_release(&saved);
}

static void record_results(void *context, struct sync_status *status)
{
	const struct scheduler *scheduler = context;
	const struct task_list *list = scheduler->list;

	for (size_t i = 0; i < list->count; i++)
		record_result(&list->tasks[i], scheduler->settings->action, status);
	for (size_t i = 0;
	     i < list->skipped_targets.count && scheduler->settings->action != ACTION_CHECK; i++) {
		struct table_status table = {0};

		sync_status_get_table(status, list->skipped_targets.items[i], &table);
		table.result = RESULT_SKIPPED;
		sync_status_put_table(status, list->skipped_targets.items[i], &table);
		table_status_release(&table);
	}
}

int scheduler_save_results(struct task_list *list, const struct sync_settings *settings,
			   struct error *err)
{
	struct scheduler scheduler = {.list = list, .settings = settings};

	if (!saves_status(settings) || (!list->count && !list->skipped_targets.count))
		return 0;
	return sync_status_update(settings->state_prefix, record_results, &scheduler, err);
}
