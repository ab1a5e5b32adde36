// SPDX-License-Identifier: MIT
/* words <TEXT: links each word to those that follow it, in a graph that is never freed by hand. */
#include <pagegc.hpp>

#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

template <class T> using gc_vector = std::vector<T, pgc::allocator<T>>;
using gc_string = std::basic_string<char, std::char_traits<char>, pgc::allocator<char>>;

struct word {
	gc_string text;
	gc_vector<word *> followers; /* cycles are fine */
};

/* It lies in malloc memory, where the collector does not look. */
struct dictionary {
	std::map<std::string, word *, std::less<std::string>,
		 pgc::root_allocator<std::pair<const std::string, word *>>>
		words;

	word *find(const std::string &text)
	{
		word *&found = words[text];

		if (!found)
			found = pgc::make<word>(gc_string(text.begin(), text.end()),
						gc_vector<word *>());
		return found;
	}
};

int main()
{
	std::unique_ptr<dictionary> known(new dictionary);
	word *last = nullptr;
	size_t links = 0;

	for (std::string text; std::cin >> text;) {
		word *next = known->find(text);

		if (last && !std::count(last->followers.begin(), last->followers.end(), next))
			last->followers.push_back(next);
		last = next;
	}
	pgc_collect();
	for (const auto &entry : known->words)
		links += entry.second->followers.size();
	std::cout << known->words.size() << " words, " << links << " links\n";
}
