# SPDX-License-Identifier: MIT
$(O)/tests/api/test_footprint: LDLIBS += -Wl,--wrap=gray_scan_rest,--wrap=card_scan_for_marking \
	-Wl,--wrap=cell_scan_words,--wrap=cell_scan_cards,--wrap=gray_offer
