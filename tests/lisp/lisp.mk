# SPDX-License-Identifier: MIT
# The examples of docs/embedding.md, and what tests/test_embedding.c needs.
LISP_OBJECTS := $(call objects_of,$(wildcard docs/examples/lisp/*.c))

.PHONY: lisp test-snippets

lisp: $(O)/examples/lisp

# Only the public headers are within its reach.
$(LISP_OBJECTS): $(O)/%.o: %.c
	@mkdir -p $(@D)
	$(filter-out -Ilib -I.,$(COMPILE)) -c $< -o $@

$(O)/examples/lisp: $(LISP_OBJECTS) $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LISP_OBJECTS) $(LINK_SHARED) -o $@

$(O)/tests/test_embedding.o: LANGUAGE += -DPROGRAMS_DIR='"$(CURDIR)/docs/examples/lisp/programs"'
tidy/tests/test_embedding.c: TIDY_FLAGS += -DPROGRAMS_DIR='"programs"'
$(O)/tests/test_embedding: | $(O)/examples/lisp $(O)/examples/addresses

test-host: test-snippets
test-snippets:
	tests/lisp/check-snippets docs/embedding.md docs/examples/*.c docs/examples/lisp/*.[ch]
