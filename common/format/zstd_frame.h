#pragma once
#include "base/buf.h"
#include "base/memory.h"

#include <zstd.h>

/* Refills `out` with `uncompressed` as one frame. At this capacity, only allocation can fail. */
static inline void buf_compress_zstd(struct buf *out, ZSTD_CCtx *zstd,
				     const struct buf *uncompressed)
{
	size_t capacity = ZSTD_compressBound(uncompressed->length);

	out->length = 0;
	size_t size = ZSTD_compress2(zstd, buf_reserve(out, capacity), capacity, uncompressed->data,
				     uncompressed->length);
	out->data = require_allocation(ZSTD_isError(size) ? NULL : out->data);
	out->length = size;
}
