#include "lake/commit_id.h"

#include "base/calendar.h"
#include "base/digest.h"
#include "base/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With a dot for each hexadecimal digit. */
static const char id_pattern[COMMIT_ID_BUFFER_SIZE] =
	"ds-........-................-........-................";

void commit_id_generate(struct commit_id *commit_id, uint32_t table_id, int64_t snapshot,
			uint32_t job_hash)
{
	*commit_id = (struct commit_id){.table_id = table_id,
					.snapshot = snapshot,
					.job_hash = job_hash,
					.started = time_get_now()};
	snprintf(commit_id->text, sizeof(commit_id->text),
		 "ds-%08" PRIx32 "-%016" PRIx64 "-%08" PRIx32 "-%08" PRIx32 "%08" PRIx32, table_id,
		 (uint64_t)snapshot, job_hash, (uint32_t)(commit_id->started / SECOND),
		 (uint32_t)get_random_bits());
}

bool commit_id_parse(struct commit_id *commit_id, const char *key)
{
	const char *name = basename(key);
	char *end;

	name += strspn(name, "._");
	for (size_t i = 0; id_pattern[i]; i++)
		if (id_pattern[i] == '.' ? !name[i] || !strchr("0123456789abcdef", name[i])
					 : name[i] != id_pattern[i])
			return false;
	*(char *)mempcpy(commit_id->text, name, COMMIT_ID_BUFFER_SIZE - 1) = '\0';
	commit_id->table_id = (uint32_t)strtoull(commit_id->text + strlen("ds-"), &end, 16);
	commit_id->snapshot = (int64_t)strtoull(end + 1, &end, 16);
	commit_id->job_hash = (uint32_t)strtoull(end + 1, &end, 16);
	commit_id->started = (int64_t)(strtoull(end + 1, NULL, 16) >> 32) * SECOND;
	return true;
}

uint64_t lake_hash_text(const char *text)
{
	char hex[SHA256_HEX_BUFFER_SIZE];

	compute_sha256_hex(hex, text, strlen(text))[16] = '\0';
	return strtoull(hex, NULL, 16);
}
