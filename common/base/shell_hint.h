/* Hints that end in a command-line argument, quoted so that it can be pasted into a shell. */
#pragma once
#include "base/error.h"

/* Adds the hint "PREFIX 'ARGUMENT'", where `format` gives the argument. Returns -1. */
COLD PRINTF_LIKE(3, 4) int error_add_argument_hint(struct error *err, const char *prefix,
						   const char *format, ...);
