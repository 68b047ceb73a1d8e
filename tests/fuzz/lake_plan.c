/* What lake-put reads back from a store: a plan's step, and the name of a file. */
#include "base/memory.h"
#include "lake/commit_id.h"
#include "lake/commit_plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *line = xstrndup(size ? (const char *)data : "", size);
	struct commit_id commit_id;
	struct commit_step step;

	if (commit_id_parse(&commit_id, line) && !strstr(line, commit_id.text))
		abort();
	if (commit_step_parse(line, &step))
		for (const char *at = step.name; (at = strstr(at, "../")); at++)
			if (at == step.name || at[-1] == '/')
				abort();
	free(line);
	return 0;
}
