#include "format/gzip/gunzip.h"

#include "base/memory.h"

#include <isa-l/igzip_lib.h>

#define STEP_SIZE (128 * KIB)

struct inflater {
	struct inflate_state isal;
	/* Read apart, since isal_inflate() loses its offset in a header that arrives in several
	 * reads. */
	struct isal_gzip_header header;
};

static int reject_corrupt_data(int status, struct error *err)
{
	const char *reason = "the deflate stream is invalid";

	if (status == ISAL_INCORRECT_CHECKSUM)
		reason = "the checksum is wrong";
	else if (status == ISAL_INVALID_WRAPPER)
		reason = "a member has no header";
	return error_set(err, ERR_FAILED, "damaged gzip data: %s", reason);
}

static int read_header(struct gunzip *g, struct error *err)
{
	struct inflater *i = g->inflater;

	if (g->state == GUNZIP_BETWEEN) {
		isal_inflate_reset(&i->isal);
		i->isal.crc_flag = ISAL_GZIP_NO_HDR_VER;
		i->header = (struct isal_gzip_header){0};
	}
	int status = isal_read_gzip_header(&i->isal, &i->header);
	g->state = status == ISAL_DECOMP_OK ? GUNZIP_BODY : GUNZIP_HEADER;
	return status < 0 ? reject_corrupt_data(status, err) : 0;
}

static int read_body(struct gunzip *g, struct error *err)
{
	struct inflate_state *s = &g->inflater->isal;

	do {
		s->next_out = (uint8_t *)buf_reserve(g->out, STEP_SIZE);
		s->avail_out = STEP_SIZE;
		int status = isal_inflate(s);
		if (status != ISAL_DECOMP_OK)
			return reject_corrupt_data(status, err);
		if (s->block_state == ISAL_BLOCK_FINISH)
			g->state = GUNZIP_BETWEEN;
		buf_advance_to(g->out, (char *)s->next_out);
		if (g->drain(g->context, err) < 0)
			return -1;
	} while (s->avail_out == 0 && g->state == GUNZIP_BODY);
	return 0;
}

static int inflate_bytes(struct gunzip *g, const char *data, size_t length, struct error *err)
{
	struct inflate_state *s = &g->inflater->isal;

	s->next_in = (uint8_t *)data;
	s->avail_in = (uint32_t)length;
	while (s->avail_in > 0) {
		/* Some writers pad a file to a block, and gzip accepts that. */
		if (g->state == GUNZIP_BETWEEN && *s->next_in == 0) {
			s->next_in++;
			s->avail_in--;
		} else if (g->state == GUNZIP_BODY) {
			if (read_body(g, err) < 0)
				return -1;
		} else if (read_header(g, err) < 0) {
			return -1;
		}
	}
	return 0;
}

int gunzip_add(void *gunzip, const char *data, size_t length, struct error *err)
{
	struct gunzip *g = gunzip;

	/* No text starts with this control character, so one byte decides. */
	if (length && g->state == GUNZIP_UNKNOWN) {
		g->state = *data == '\x1f' ? GUNZIP_BETWEEN : GUNZIP_UNCOMPRESSED;
		if (g->state == GUNZIP_BETWEEN) {
			g->inflater = xmalloc(sizeof(*g->inflater));
			isal_inflate_init(&g->inflater->isal);
		}
	}
	for (size_t done = 0; done < length; done += STEP_SIZE) {
		size_t size = MIN(length - done, STEP_SIZE);

		if (g->state == GUNZIP_UNCOMPRESSED)
			buf_add(g->out, data + done, size);
		if ((g->state == GUNZIP_UNCOMPRESSED
			     ? g->drain(g->context, err)
			     : inflate_bytes(g, data + done, size, err)) < 0)
			return -1;
	}
	return 0;
}

int gunzip_finish(const struct gunzip *g, struct error *err)
{
	return g->state == GUNZIP_HEADER || g->state == GUNZIP_BODY
		       ? error_set(err, ERR_TRUNCATED, "the gzip data stops short")
		       : 0;
}

void gunzip_release(struct gunzip *g)
{
	free(g->inflater);
}
