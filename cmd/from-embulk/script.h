/* A parsed config as a shell script. */
#pragma once
#include "translation.h"

/* Appends the script, or else adds to `errors` one line for each option that cannot be translated.
 * `diff` is what Embulk saved with -c, or NULL. */
void script_write(struct buf *script, struct list *errors, json_t *config, json_t *diff,
		  const struct embulk_options *options, struct deferred_pool *pool);
