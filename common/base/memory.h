/* Allocation that cannot fail: without memory a tool exits, and its stream has no end marker. */
#pragma once
#include "base/compiler.h"

#include <stdlib.h>

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/* Passes on what another library allocated, or exits if that is NULL. */
ALLOCATES void *require_allocation(void *memory);
ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xreallocarray(void *memory, size_t count, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t length);
ALLOCATES PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);
/* A copy of `text`, or NULL for NULL. */
char *xstrdup_or_null(const char *text);
