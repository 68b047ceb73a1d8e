/* Any bytes, as a pax header, give a name that fits or are rejected. */
#include "stream/tar.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tar_member member = {0};

	if (tar_extension_parse((const char *)data, size, &member) &&
	    !memchr(member.name, '\0', sizeof(member.name)))
		abort();
	return 0;
}
