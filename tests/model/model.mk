# SPDX-License-Identifier: MIT
# Models of z's relocation, and of sticky's young collections and cycles. spin turns each into a
# program that searches its states.
MODELS := relocation young cycles

$(O)/tests/model/relocation/pan: tests/model/relocation.pml
$(O)/tests/model/young/pan $(O)/tests/model/cycles/pan: tests/model/cells.pml
$(O)/tests/model/cycles/pan: SPIN_FLAGS := -DCYCLES

$(MODELS:%=$(O)/tests/model/%/pan):
	@mkdir -p $(@D)
	cp $< $(@D)
	cd $(@D) && spin $(SPIN_FLAGS) -a $(<F) && $(CC) -O1 -w -DSAFETY -DNOREDUCE pan.c -o pan

.PHONY: test-model $(MODELS:%=test-model-%)
ONE_CPU_TESTS += test-model
test-model: $(MODELS:%=test-model-%)

# It leaves the trail of the last error beside the verifier.
$(MODELS:%=test-model-%): test-model-%: $(O)/tests/model/%/pan
	cd $(O)/tests/model && $(CURDIR)/tests/model/check $*
