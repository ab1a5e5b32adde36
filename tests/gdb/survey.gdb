# SPDX-License-Identifier: MIT
# Looks up the addresses of survey.c at each halt.
run
while !has_ended
	set $i = 0
	while $i < sizeof(addresses) / sizeof(*addresses)
		pagegc object ~addresses[$i++]
	end
	continue
end
echo The survey has ended.\n
