/* Reading a config's text, through Liquid if its name ends in .liquid. */
#pragma once
#include "base/error.h"
#include "deferred_value.h"

/* Appends the YAML to `out`, with placeholders for `env` and the clock. */
MUST_CHECK int liquid_read(const char *path, struct deferred_pool *pool, struct buf *out,
			   struct error *err);
/* The same for a template in memory. Includes are looked for beside `path`. */
MUST_CHECK int liquid_render(const char *path, const char *text, struct deferred_pool *pool,
			     struct buf *out, struct error *err);
