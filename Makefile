# `make` and `make install` need only the C libraries. The targets that install
# what they need (test, demo, lint, bench) are in tests/checks.mk.
VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

MYSQL_CFLAGS ?= $(shell $(PKG_CONFIG) --cflags mysqlclient)
MYSQL_LIBS ?= $(shell $(PKG_CONFIG) --libs mysqlclient)
PACKAGES := jansson libcurl libpq libcrypto libisal zlib libzstd expat yaml-0.1

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined \
	-fno-sanitize-recover=all -fno-omit-frame-pointer)
# Asked once, and not before a target such as `make demo` has installed the libraries.
PACKAGE_FLAGS = $(eval PACKAGE_FLAGS := \
	$(MYSQL_CFLAGS) $(shell $(PKG_CONFIG) --cflags $(PACKAGES)))$(PACKAGE_FLAGS)
COMPILE_FLAGS = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DDIFFSYNC_VERSION=\"$(VERSION)\" \
	-Icommon $(patsubst -I%,-isystem %,$(PACKAGE_FLAGS)) \
	-fvisibility=hidden $(WARNINGS) $(CPPFLAGS)
# --as-needed and the archive leave each program with only what it uses.
LIBS = -Wl,--as-needed $(MYSQL_LIBS) $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lunistring -lm $(LDLIBS)
LINK = $(CC) $(CFLAGS) $(SANITIZERS) -pthread $(LDFLAGS) -o $@ $^ $(LIBS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
TOOLS := $(patsubst cmd/%/main.c,%,$(wildcard cmd/*/main.c))
PROGRAMS := $(TOOLS:%=$(BUILD)/bin/%)
COMPLETIONS := $(TOOLS:%=$(BUILD)/completions/%)
LIBRARY := $(BUILD)/libdiffsync.a
UNIT_PROGRAMS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))

.PHONY: all install uninstall deb clean unit-programs compile-flags print-libs
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(PROGRAMS) $(COMPLETIONS)

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) $(SANITIZERS) -pthread -MMD -MP -c -o $@ $<

$(LIBRARY): $(call objects,common/*/*.c common/*/*/*.c)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/bin/%: $$(call objects,cmd/$$*/*.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK)

unit-programs: $(UNIT_PROGRAMS)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -lcmocka

$(BUILD)/completions/%: $(BUILD)/bin/% scripts/package
	@mkdir -p $(@D)
	scripts/package completion $< >$@

install: all
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(PROGRAMS)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/bash-completion/completions" $(COMPLETIONS)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/diffsync" README.md
	cp -R scripts/examples "$(DESTDIR)$(PREFIX)/share/doc/diffsync"
	for section in 1 5 7; do \
		install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man$$section" man/*.$$section || exit; \
	done

uninstall:
	for tool in $(TOOLS); do \
		rm -f "$(DESTDIR)$(PREFIX)/bin/$$tool" \
			"$(DESTDIR)$(PREFIX)/share/bash-completion/completions/$$tool"; \
	done
	rm -rf "$(DESTDIR)$(PREFIX)/share/doc/diffsync"
	for page in $(notdir $(wildcard man/*.[157])); do \
		rm -f "$(DESTDIR)$(PREFIX)/share/man/man$${page##*.}/$$page"; \
	done

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb PREFIX=/usr
	scripts/package deb $(BUILD)/deb $(VERSION) $(BUILD)

clean:
	rm -rf $(BUILD)

compile-flags:
	@echo $(COMPILE_FLAGS)

print-libs:
	@echo $(LIBS)

-include $(wildcard $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
-include tests/checks.mk
