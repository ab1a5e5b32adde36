# SPDX-License-Identifier: MIT
# For sed -E: puts PGC_STORE and PGC_LOAD around each use of a pointer field of struct cJSON.
# Until the last lines, @ is an arrow that is done, and `...$ is PGC_LOAD(...).
:store
s/(\w+(->\w+)*)->(next|prev|child|valuestring|string) = (.*);/PGC_STORE(\1@\3, \4);/
t store
:load
s/([[:alnum:]_`$@]+|\(array\))->(next|prev|child|valuestring|string)\b/`\1@\2$/
t load
/@(next|prev|child|valuestring|string)/ {
	s/`/PGC_LOAD(/g
	s/\$/)/g
	s/@/->/g
}
