#include "lake/commit_plan.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/workers.h"
#include "http/url.h"

#include <inttypes.h>

#define PLAN_BLOCK_SIZE (64 * KIB)

int commit_plan_add_step(struct commit_plan *plan, const struct commit_step *step,
			 struct error *err)
{
	const char *texts[] = {step->name, step->id, step->tags};
	struct buf line = {0};

	buf_printf(&line, "%c %" PRIu64, step->kind, step->size);
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		buf_add_char(&line, ' ');
		url_add_path(&line, texts[i] ? texts[i] : "");
	}
	if (step->unique_name)
		buf_printf(&line, " %s", step->unique_name);
	buf_add_char(&line, '\n');
	int rc = spool_write(&plan->spool, line.data, line.length, err);
	buf_release(&line);
	return rc;
}

static size_t get_block_size(const struct commit_plan *plan, uint64_t offset)
{
	return plan->spool.size - offset < PLAN_BLOCK_SIZE ? (size_t)(plan->spool.size - offset)
							   : PLAN_BLOCK_SIZE;
}

int commit_plan_add_all(struct commit_plan *plan, const struct commit_plan *other,
			struct error *err)
{
	char block[PLAN_BLOCK_SIZE];

	for (uint64_t offset = 0; offset < other->spool.size; offset += PLAN_BLOCK_SIZE)
		if (spool_read(&other->spool, offset, block, get_block_size(other, offset), err) <
			    0 ||
		    spool_write(&plan->spool, block, get_block_size(other, offset), err) < 0)
			return -1;
	return 0;
}

void commit_plan_release(struct commit_plan *plan)
{
	spool_release(&plan->spool);
}

bool commit_step_parse(char *line, struct commit_step *step)
{
	char *fields[5];
	int64_t size;

	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		if (!(fields[i] = strsep(&line, " ")))
			return false;
		form_decode(fields[i]);
	}
	const char *name = fields[2];
	if ((line && (!*line || strpbrk(line, " /"))) || strlen(fields[0]) != 1 ||
	    !strchr("SPRDL", *fields[0]) || !parse_int64(fields[1], strlen(fields[1]), &size) ||
	    !*name || strncmp(name, "../", 3) == 0 || strstr(name, "/../"))
		return false;
	*step = (struct commit_step){(enum commit_step_kind)fields[0][0], name,	     (uint64_t)size,
				     *fields[3] ? fields[3] : NULL,	  fields[4], line};
	return true;
}

/* Set `plan`; the rest starts as 0. Release `text`. */
struct plan_reader {
	const struct commit_plan *plan;
	uint64_t offset;
	struct buf text;
	size_t used;
};

/* Returns 1 with a step, which points into `line`, or 0 offset the end, or -1. */
static int read_step(struct plan_reader *reader, struct buf *line, struct commit_step *step,
		     struct error *err)
{
	const char *newline;

	while (!(newline = memchr(buf_get_text(&reader->text) + reader->used, '\n',
				  reader->text.length - reader->used))) {
		size_t size = get_block_size(reader->plan, reader->offset);

		buf_drop_front(&reader->text, reader->used);
		reader->used = 0;
		if (size == 0 && reader->text.length)
			return error_set(err, ERR_FAILED, "the commit plan is truncated");
		if (size == 0)
			return 0;
		if (spool_read(&reader->plan->spool, reader->offset,
			       buf_reserve(&reader->text, size), size, err) < 0)
			return -1;
		reader->text.length += size;
		reader->offset += size;
	}
	line->length = 0;
	buf_add(line, reader->text.data + reader->used,
		(size_t)(newline - reader->text.data) - reader->used);
	reader->used += line->length + 1;
	return commit_step_parse(buf_get_text(line), step)
		       ? 1
		       : error_set(err, ERR_FAILED, "the commit plan is damaged");
}

struct step_worker {
	struct plan_reader *reader;
	enum commit_step_kind kind;
	commit_step_visitor *visit;
	void *context;
	struct buf line;
	struct commit_step step;
};

static int read_matching_step(void *context, struct error *err)
{
	struct step_worker *worker = context;
	int status;

	do
		status = read_step(worker->reader, &worker->line, &worker->step, err);
	while (status > 0 && worker->step.kind != worker->kind);
	return status > 0 && interrupt_check(err) < 0 ? -1 : status;
}

static int visit_step(void *context, struct error *err)
{
	struct step_worker *worker = context;

	return worker->visit(worker->context, &worker->step, err);
}

static int deliver_nothing(void *context, struct error *err)
{
	(void)context;
	(void)err;
	return 0;
}

int commit_plan_visit_steps(const struct commit_plan *plan, enum commit_step_kind kind, int jobs,
			    commit_step_visitor *visit, void *context, struct error *err)
{
	static const struct worker_steps steps = {read_matching_step, visit_step, deliver_nothing};
	struct step_worker *workers = xcalloc((size_t)jobs, sizeof(*workers));
	struct plan_reader reader = {.plan = plan};

	for (int i = 0; i < jobs; i++)
		workers[i] = (struct step_worker){
			.reader = &reader, .kind = kind, .visit = visit, .context = context};
	int rc = workers_run(&steps, workers, sizeof(*workers), (size_t)jobs, err);
	for (int i = 0; i < jobs; i++)
		buf_release(&workers[i].line);
	buf_release(&reader.text);
	free(workers);
	return rc;
}
