#pragma once
#include "base/list.h"
#include "protocol/ownership.h"

#define OPTION_UNSET (-1)

enum sse_algorithm { SSE_AES256, SSE_KMS };

struct put_options {
	const char *url, *manifest, *kms_key, *max_delete;
	struct ownership_request ownership;
	struct list reveal;
	int mode, external_files, sse, jobs, min_guarded_rows;
	bool allow_empty, allow_filtered, allow_repeats, trust_input, dry_run;
	bool allow_non_atomic, keep_chunks, discard_history;
};
