/* Stored state: whatever is accepted must lead to a next state that knows both runs. */
#include "protocol/sync_state.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err = {0};
	struct sync_state *state = sync_state_parse((const char *)data, size, &err);

	if (!state)
		return 0;
	struct sync_state *next = sync_state_advance(state, "next", NULL, state->position);
	if (!sync_state_has_run(next, "next") || !sync_state_has_run(next, state->run))
		abort();
	json_decref(sync_state_to_json(next));
	sync_state_free(next);
	sync_state_free(state);
	return 0;
}
