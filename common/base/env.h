/* Environment variables. An empty one counts as unset, as schedulers and CI often leave them. */
#pragma once
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

const char *env_get_text(const char *name); /* or NULL */
const char *env_get_text_or(const char *name, const char *fallback);
/* Whether it is "true", in any case. */
bool env_is_true(const char *name);
/* Leaves `duration` alone if the variable is unset. */
MUST_CHECK int env_get_duration(const char *name, int64_t *duration, struct error *err);
/* The path `below` the user's home, to free; NULL if there is no home. */
char *get_home_path(const char *below);
