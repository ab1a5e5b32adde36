# SPDX-License-Identifier: MIT
# <pagegc.hpp>: its tests, the example of docs/reference/cxx.md, and its benchmark.
CXX_DIR := $(O)/tests/cxx
CXX_BENCHES := $(addprefix $(CXX_DIR)/bench-,pagegc libgc malloc)

.PHONY: test-cxx bench-cxx
ONE_CPU_TESTS += test-cxx

test-cxx: all $(CXX_BENCHES)
	tests/ordinary/run --build '$(O)' $(filter-out %/bench.cpp,$(wildcard tests/cxx/*.cpp))
	tests/docs/check-snippets docs/reference/cxx.md docs/examples/words.cpp
	tests/docs/run-page $(O) docs/reference/cxx.md
	tests/cxx/compare $(CXX_DIR) --scales 1 --runs 1 >/dev/null

$(CXX_DIR)/bench-pagegc: BENCH_FLAGS = $(LINK_SHARED)
$(CXX_DIR)/bench-libgc: BENCH_FLAGS = -DLIBGC -lgc
$(CXX_DIR)/bench-malloc: BENCH_FLAGS = -DMALLOC
$(CXX_BENCHES): tests/cxx/bench.cpp | $(O)/libpagegc.so
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -g $(WARNINGS) -Ilib/include -MMD -MP $< $(BENCH_FLAGS) -pthread -o $@

bench-cxx: $(CXX_BENCHES)
	tests/cxx/compare $(CXX_DIR)
