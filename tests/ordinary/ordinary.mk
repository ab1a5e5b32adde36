# SPDX-License-Identifier: MIT
# Whole programs, each built by the compiler that shows its hazard.
.PHONY: test-ordinary

test-ordinary: all
	tests/ordinary/run --build '$(O)'
