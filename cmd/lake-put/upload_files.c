/* Threads read parts from the pipe one at a time, and upload them in parallel. */
#include "upload_files.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/workers.h"

/* Limits for all threads and for one. With 16 threads a part has 5 MiB, the minimum in S3. */
#define MAX_BUFFERED_SIZE (80 * MIB)
#define MAX_PART_SIZE (8 * MIB)

struct part_uploader {
	struct assembler *assembler;
	pthread_mutex_t *id_lock; /* of `upload_ids` */
	struct file_part part;
	char *tag;
};

static int read_part(void *context, struct error *err)
{
	struct part_uploader *uploader = context;

	return interrupt_check(err) < 0
		       ? -1
		       : assembler_read_part(uploader->assembler, &uploader->part, err);
}

static int begin_upload(struct part_uploader *uploader, struct upload *upload, struct error *err)
{
	struct staged_files *staged = uploader->assembler->staged;

	if (upload_begin(uploader->assembler->table->store, upload, err) < 0)
		return -1;
	pthread_mutex_lock(uploader->id_lock);
	if (upload->id)
		json_object_set_new(staged->upload_ids, upload->id, json_true());
	pthread_mutex_unlock(uploader->id_lock);
	return 0;
}

static int send_part(void *context, struct error *err)
{
	struct part_uploader *uploader = context;
	const struct lake_table *table = uploader->assembler->table;
	struct output_file *file = uploader->part.file;

	if (uploader->assembler->request->dry_run)
		return 0;
	pthread_mutex_lock(&file->begin_lock);
	int rc = file->has_begun ? 0 : begin_upload(uploader, &file->upload, err);
	file->has_begun = rc == 0;
	pthread_mutex_unlock(&file->begin_lock);
	free(uploader->tag);
	uploader->tag =
		rc < 0 ? NULL : upload_send(table->store, &file->upload, &uploader->part.part, err);
	return uploader->tag
		       ? 0
		       : error_wrap(err, "cannot upload '%s'", file->key + strlen(table->root));
}

static int record_part(void *context, struct error *err)
{
	struct part_uploader *uploader = context;
	const struct lake_table *table = uploader->assembler->table;
	struct upload *upload = &uploader->part.file->upload;

	if (uploader->assembler->request->dry_run)
		return 0;
	buf_printf(&upload->tags, "%s\n", uploader->tag);
	if (!uploader->part.is_last)
		return 0;
	const struct commit_step step = {.kind = STEP_PUBLISH,
					 .name = upload->key + strlen(table->root),
					 .size = uploader->part.file->size,
					 .id = upload->id,
					 .tags = buf_get_text(&upload->tags),
					 .unique_name = upload->unique_name};
	int rc = commit_plan_add_step(&uploader->assembler->staged->uploads, &step, err);
	upload_release(upload);
	return rc;
}

int upload_files(const struct chunk_input *input, const struct lake_table *table,
		 const struct lake_request *request, struct staged_files *staged, struct error *err)
{
	static const struct worker_steps steps = {read_part, send_part, record_part};
	size_t jobs = request->dry_run ? 1 : (size_t)table->jobs;
	struct part_uploader *uploaders = xcalloc(jobs, sizeof(*uploaders));
	struct assembler assembler = {.input = input,
				      .table = table,
				      .request = request,
				      .staged = staged,
				      .part_size = MIN(MAX_BUFFERED_SIZE / jobs, MAX_PART_SIZE)};
	pthread_mutex_t id_lock = PTHREAD_MUTEX_INITIALIZER;

	for (size_t i = 0; i < jobs; i++)
		uploaders[i] = (struct part_uploader){.assembler = &assembler, .id_lock = &id_lock};
	int rc = workers_run(&steps, uploaders, sizeof(*uploaders), jobs, err);
	for (size_t i = 0; i < jobs; i++) {
		buf_release(&uploaders[i].part.data);
		free(uploaders[i].tag);
	}
	free(uploaders);
	assembler_release(&assembler);
	return rc;
}
