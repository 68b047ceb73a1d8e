/* A receipt's member "staging": where a load's rows are until they are committed. */
#pragma once
#include "protocol/receipt.h"

#define STAGING_MEMBER "staging"

/* Owns its members, any of which may be NULL. */
struct bq_staging_info {
	char *load_id;	  /* unique even when a saved stream is loaded twice */
	json_t *tables;	  /* qualified names; none for zero rows */
	json_t *settings; /* those that bq-load was given */
	/* From the header. */
	json_t *fields, *key, *redacted, *omitted, *renamed;
	char *scope, *cursor, *timezone, *lag_hint, *source_id, *shard_id;
	bool is_empty, lacks_schema;
	/* The names and types of columns that Parquet forces to another type than in `fields`. */
	json_t *stored_types;
	char *inference_codes; /* only in a manifest, where it replaces `fields` */
	bool is_named;	       /* each row then holds `load_id` in LOAD_ID_COLUMN */
	bool is_external;      /* loaded by another program */
	bool is_uncounted;     /* there may be more rows than the receipt's row count */
	bool is_copyable;      /* the tables have the target's columns and clustering */
	bool is_dry_run;       /* the tables were not created */
	json_t *other_members;
};

struct bq_staging_info bq_staging_info_parse(const struct receipt *receipt);
/* Replaces the receipt's member. */
void bq_staging_info_write(const struct bq_staging_info *info, struct receipt *receipt);
void bq_staging_info_release(struct bq_staging_info *info);
