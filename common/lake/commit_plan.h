/* The steps that remain once a commit is recorded, one per line. The plan is stored beside the
 * metadata, so that any run can apply it, and is spooled here, so that memory stays constant. */
#pragma once
#include "base/spool.h"
#include "store/upload.h"

enum commit_step_kind {
	STEP_LINK = 'S', /* an old file that link_swap.c swaps first */
	STEP_PUBLISH = 'P',
	STEP_REMOVE = 'R',  /* a file of the table */
	STEP_DISCARD = 'D', /* an orphan upload, which no query sees */
	STEP_LIST = 'L',    /* a file of an earlier commit, for the manifest alone */
};

struct commit_step {
	enum commit_step_kind kind;
	const char *name; /* below the table's root */
	uint64_t size;
	const char *id, *tags;	 /* of an upload, or NULL */
	const char *unique_name; /* of an upload that overwrites `name`, or NULL */
};

/* Starts as {0}. */
struct commit_plan {
	struct spool spool;
};

MUST_CHECK int commit_plan_add_step(struct commit_plan *plan, const struct commit_step *step,
				    struct error *err);
/* Appends all of `other`. */
MUST_CHECK int commit_plan_add_all(struct commit_plan *plan, const struct commit_plan *other,
				   struct error *err);
void commit_plan_release(struct commit_plan *plan);

/* Decodes `line` in place. Rejects a name that could lead outside the table. */
bool commit_step_parse(char *line, struct commit_step *step);

typedef int commit_step_visitor(void *context, const struct commit_step *step, struct error *err);

/* Visits the steps of one kind, `jobs` at a time. */
MUST_CHECK int commit_plan_visit_steps(const struct commit_plan *plan, enum commit_step_kind kind,
				       int jobs, commit_step_visitor *visit, void *context,
				       struct error *err);
