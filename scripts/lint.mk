# SPDX-License-Identifier: MIT
# `make lint` checks everything; `make lint-format lint-tidy LINTED='a.c b.h'` checks some files.
LINTED ?= $(shell find lib tests docs bpf -name '*.[ch]' -o -name '*.[ch]pp' 2>/dev/null)
LINT_COMPILERS ?= gcc clang
SHELL_SCRIPTS = $(shell grep -rlIE '^#!.*(/|env )(ba)?sh$$' .ci scripts tests kmod)
PYTHON_SCRIPTS = $(shell grep -rlIE '^#!.*python3$$' scripts tests)
TIDIED := $(addprefix tidy/,$(filter-out %.h %.hpp %.bpf.c,$(LINTED)))

.PHONY: lint format lint-user-space lint-format lint-tidy lint-scripts lint-includes
.PHONY: lint-warnings $(TIDIED)

lint: lint-user-space lint-kmod
lint-user-space: lint-format lint-tidy lint-scripts lint-includes lint-warnings

format:
	clang-format -i $(LINTED)

lint-format:
	@clang-format --dry-run --Werror $(LINTED)

lint-tidy: $(TIDIED)

tidy/%.cpp: LANGUAGE := $(filter-out -std=%,$(LANGUAGE)) -std=c++20 -Wno-deprecated-volatile
$(TIDIED): tidy/%:
	@clang-tidy --quiet $* -- $(LANGUAGE) $(TIDY_FLAGS) -Itests -DBUILD_DIR='"$(O)"' 2>/dev/null

lint-scripts:
	shellcheck $(SHELL_SCRIPTS)
	flake8 --max-line-length 100 $(PYTHON_SCRIPTS) lib/inspect/gdb
	for script in $(PYTHON_SCRIPTS); do \
		MYPYPATH=$${script%/*} mypy --strict --cache-dir $(O)/mypy $$script || exit; \
	done
	mypy --strict --cache-dir $(O)/mypy lib/inspect/gdb

lint-includes:
	scripts/check-includes
	scripts/check-owners

lint-warnings:
	for compiler in $(LINT_COMPILERS); do \
		$(MAKE) O=$(O)/$$compiler CC=$$compiler WERROR=1 test-programs || exit; \
	done
