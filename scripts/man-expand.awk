# SPDX-License-Identifier: MIT
# Fills in an outline, and prints Markdown. The first line of a man page's is "# NAME - SUMMARY",
# to which the names of the calls that it declares are added. Two kinds of line are replaced:
#
#   <!-- text FILE :: FROM :: UNTIL -->
#	The lines of FILE from the one that starts with FROM, up to the next heading or the line that
#	starts with UNTIL. A heading that FROM names is left out.
#   <!-- declarations HEADER :: FROM :: UNTIL -->
#	The declarations of a public header with their comments, from the first that has the word
#	FROM, up to the first that has UNTIL. Without FROM, from the header's opening comment.

function die(message) {
	print FILENAME ":" FNR ": " message >"/dev/stderr"
	has_failed = 1
	exit 1
}

# A table does not fit a terminal, so each row becomes a term and its definition.
function definition(row,    cell, count, i, text) {
	gsub(/^\| *| *\|$/, "", row)
	count = split(row, cell, / +\| +/)
	if (!columns) {
		columns = split(row, title, / +\| +/)
		return ""
	}
	for (i = 2; i <= count; i++)
		if (cell[i] != "")
			text = text (text == "" ? "" : "\\\n    ") \
			       (columns > 2 && title[i] != "Meaning" ? title[i] ": " : "") cell[i]
	return cell[1] "\n:   " text "\n"
}

function emit(line) {
	if (line !~ /^\|/)
		columns = 0
	else
		line = line ~ /^\|-/ ? "" : definition(line)
	body = body (summary != "" && line ~ /^## / ? toupper(line) : line) "\n"
}

# A comment is plain text, in which only `code` is marked.
function as_markdown(comment,    piece, count, i, text) {
	sub(/^\n+/, "", comment)
	sub(/\n+$/, "", comment)
	count = split(comment, piece, "`")
	for (i = 1; i <= count; i++) {
		if (i % 2)
			gsub(/[<*[]/, "\\\\&", piece[i])
		text = text (i > 1 ? "`" : "") piece[i]
	}
	return text
}

function include_text(file, from, until,    line, is_inside, is_code, has_ended) {
	while (!has_ended && (getline line <file) > 0) {
		if (is_inside)
			has_ended = until != "" ? index(line, until) == 1 : !is_code && line ~ /^#/
		else if (!(is_inside = index(line, from) == 1) || line ~ /^#/)
			continue
		if (line ~ /^```/)
			is_code = !is_code
		if (!has_ended)
			emit(line)
	}
	close(file)
	if (!is_inside || (until != "" && !has_ended))
		die(file " has no line that starts with \"" (is_inside ? until : from) "\"")
}

function has_word(text, word) {
	return word != "" && (" " text) ~ ("[^A-Za-z0-9_]" word "[^A-Za-z0-9_]")
}

function note_names(text,    name) {
	while (match(text, /(pgc|PGC)_[A-Za-z0-9_]+\(/)) {
		name = substr(text, RSTART, RLENGTH - 1)
		text = substr(text, RSTART + RLENGTH)
		if (!has_word(names " ", name))
			names = names ", " name
	}
}

# A group is a comment, the declarations that follow it with no gap, or both.
function end_group(from, until) {
	if (has_word(code, from) && place == "before")
		place = "inside"
	if (has_word(code, until) && place == "inside")
		place = "after"
	if (place == "inside" && (code comment) != "") {
		note_names(code)
		comment = as_markdown(comment)
		if (code != "") {
			gsub(/`/, "", code)
			emit("```c\n" code "```\n")
			gsub(/\n/, "\n> ", comment)
		}
		if (comment != "")
			emit((code == "" ? "" : "> ") comment "\n")
	}
	code = comment = ""
}

function include_declarations(header, from, until,    file, line, is_comment, is_skipped) {
	file = "lib/include/" header
	place = from == "" ? "inside" : "before"
	while ((getline line <file) > 0) {
		if (is_skipped) {
			is_skipped = is_skipped == "macro" ? (line ~ /\\$/ ? "macro" : "") : \
				     (line == "}" ? "" : "body")
		} else if (line ~ /SPDX-License/) {
			continue
		} else if (is_comment || line ~ /^\/\*/) {
			if (!is_comment)
				end_group(from, until)
			is_comment = line !~ /\*\/$/
			sub(/ ?\*\/$/, "", line)
			sub(/^(\/| )\* ?/, "", line)
			comment = comment "\n" line
		} else if (line ~ /^#define PGC_/) {
			is_skipped = line ~ /\\$/ ? "macro" : ""
			if (match(line, /^#define [A-Z_]+\([^)]*\)/))
				line = substr(line, 1, RLENGTH)
			code = code line "\n"
		} else if (line == "{") {
			is_skipped = "body"
		} else if (line == "" && (code == "" || code !~ /\{\n(\t[^\n]*\n|\n)*$/)) {
			end_group(from, until)
		} else if (line !~ /^(#|extern "C"|}$)/) {
			code = code line "\n"
		}
	}
	close(file)
	end_group(from, until)
	if (place != (until == "" ? "inside" : "after"))
		die(file " does not declare \"" (place == "before" ? from : until) "\"")
}

NR == 1 && / - / {
	names = substr($0, 3, index($0, " - ") - 3)
	summary = substr($0, index($0, " - "))
	next
}

/^<!-- (text|declarations) .* -->$/ {
	split(substr($0, length($1 $2) + 3, length($0) - length($1 $2) - 6), field, " :: ")
	if ($2 == "text")
		include_text(field[1], field[2], field[3])
	else
		include_declarations(field[1], field[2], field[3])
	next
}

{ emit($0) }

END {
	if (!has_failed)
		printf "%s%s", summary == "" ? "" : "## NAME\n\n" names summary "\n", body
}
