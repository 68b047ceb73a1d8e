/* The YAML of --config, as a tree that remembers each node's line. */
#pragma once
#include "base/error.h"

#include <stdbool.h>

enum config_kind { CONFIG_NULL, CONFIG_SCALAR, CONFIG_SEQUENCE, CONFIG_MAPPING };

struct config_node {
	enum config_kind kind;
	char *key;   /* in a mapping; else NULL */
	char *text;  /* of a scalar, as it was typed */
	size_t line; /* of the key, if there is one */
	struct config_node *children;
	size_t child_count;
};

/* Starts as {0}, which stands for no config. */
struct config {
	const char *path;
	struct config_node root; /* a mapping */
};

/* Release `config` after a failure too. */
MUST_CHECK int config_read(struct config *config, const char *path, struct error *err);
MUST_CHECK int config_parse(struct config *config, const char *text, size_t length,
			    struct error *err);
const struct config_node *config_find_child(const struct config_node *mapping, const char *key);
/* Reads true, false, yes, no, on or off. */
MUST_CHECK int config_parse_flag(const struct config_node *node, bool *value, struct error *err);
/* Puts "PATH:LINE" before the message, and makes it a usage error. Returns -1. */
int config_locate_error(const struct config *config, const struct config_node *node,
			struct error *err);
void config_release(struct config *config);
