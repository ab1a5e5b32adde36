// SPDX-License-Identifier: MIT
/*
 * bench [WORKLOAD SCALE]: lists the workloads, or runs one and prints its milliseconds, its peak of
 * resident KiB and its checksum. -DLIBGC and -DMALLOC build the same work for the others.
 */
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#if defined(MALLOC)
template <class T> using traced = std::allocator<T>;
template <class T> using rooted = std::allocator<T>;

template <class T, class... Arguments> static T *make(Arguments... arguments)
{
	return new T{ arguments... };
}

#define make_finalized make
static constexpr bool frees_by_hand = true;

static void finish_destructors()
{
}
#elif defined(LIBGC)
#define GC_THREADS
#include <gc/gc_allocator.h>

template <class T> using traced = gc_allocator<T>;
template <class T> using rooted = traceable_allocator<T>;

template <class T, class... Arguments> static T *make(Arguments... arguments)
{
	return new (traced<T>().allocate(1)) T{ arguments... };
}

/* With the call that gc_cleanup makes. */
template <class T> static T *make_finalized(long value)
{
	T *object = make<T>(value);

	GC_register_finalizer_ignore_self(
		object, [](void *dead, void *) { static_cast<T *>(dead)->~T(); }, nullptr, nullptr,
		nullptr);
	return object;
}

static constexpr bool frees_by_hand = false;

static void finish_destructors()
{
	GC_gcollect();
	GC_invoke_finalizers();
}
#else
#include <pagegc.hpp>

template <class T> using traced = pgc::allocator<T>;
template <class T> using rooted = pgc::root_allocator<T>;
using pgc::make;
using pgc::make_finalized;

static constexpr bool frees_by_hand = false;

static void finish_destructors()
{
	pgc_collect();
	pgc_run_finalizers();
}
#endif

/* libgc does not see a std::thread start. */
template <class Work> static void run_attached(Work work)
{
#ifdef LIBGC
	GC_stack_base base;

	GC_get_stack_base(&base);
	GC_register_my_thread(&base);
	work();
	GC_unregister_my_thread();
#else
	work();
#endif
}

template <class T> static void drop(T *object)
{
	if (frees_by_hand)
		delete object;
}

static unsigned long next_random(unsigned long &state)
{
	state = state * 6364136223846793005UL + 1442695040888963407UL;
	return state >> 33;
}

struct tree {
	tree *left, *right;
	long value;
};

static tree *grow(long nodes)
{
	return nodes ? make<tree>(grow(nodes / 2), grow((nodes - 1) / 2), nodes) : nullptr;
}

static long sum_and_drop(tree *root)
{
	if (!root)
		return 0;

	long sum = root->value + sum_and_drop(root->left) + sum_and_drop(root->right);

	drop(root);
	return sum;
}

static long trees(long scale)
{
	tree *kept = grow(100000 * scale);
	long sum = 0;

	for (long i = 0; i < 300 * scale; i++)
		sum += sum_and_drop(grow(10000));
	return sum + sum_and_drop(kept);
}

static long vectors(long scale)
{
	std::vector<std::vector<tree *, traced<tree *>>,
		    traced<std::vector<tree *, traced<tree *>>>>
		kept(2000 * scale);
	tree *element = grow(1);
	unsigned long random = 1;
	long sum = 0;

	for (long i = 0; i < 100000 * scale; i++) {
		std::vector<tree *, traced<tree *>> fresh;

		for (unsigned long left = next_random(random) % 200; left; left--)
			fresh.push_back(element);
		fresh.swap(kept[next_random(random) % kept.size()]);
		sum += fresh.size();
	}
	return sum + sum_and_drop(element);
}

static long strings(long scale)
{
	using text = std::basic_string<char, std::char_traits<char>, traced<char>>;
	std::vector<text, traced<text>> kept(20000 * scale);
	unsigned long random = 1;
	long sum = 0;

	for (long i = 0; i < 600000 * scale; i++) {
		text &place = kept[next_random(random) % kept.size()];

		sum += place.size();
		place = text(16 + next_random(random) % 40, 'x') + ", and some more words";
	}
	return sum;
}

/* Half of the keys are in it at any time. */
template <class Map> static long toggle_keys(Map &map, long keys, long steps)
{
	unsigned long random = 1;

	for (long i = 0; i < steps; i++) {
		auto result = map.emplace(next_random(random) % keys, nullptr);

		if (!result.second)
			map.erase(result.first);
	}
	return map.size();
}

using entry = std::pair<const long, tree *>;

static long maps(long scale)
{
	std::map<long, tree *, std::less<long>, traced<entry>> map;

	return toggle_keys(map, 20000 * scale, 200000 * scale);
}

template <class Allocator>
using hash_map = std::unordered_map<long, tree *, std::hash<long>, std::equal_to<long>, Allocator>;

static long hash_maps(long scale)
{
	hash_map<traced<entry>> map;

	return toggle_keys(map, 50000 * scale, 600000 * scale);
}

static long root_hash_maps(long scale)
{
	return toggle_keys(*std::make_unique<hash_map<rooted<entry>>>(), 50000 * scale,
			   600000 * scale);
}

template <class List> static long pass_through(List &queue, long length, long steps)
{
	long sum = 0;

	queue.resize(length);
	for (long i = 0; i < steps; i++) {
		sum += queue.front();
		queue.pop_front();
		queue.push_back(i);
	}
	return sum;
}

static long lists(long scale)
{
	std::list<long, traced<long>> queue;

	return pass_through(queue, 10000 * scale, 3000000 * scale);
}

static long root_lists(long scale)
{
	return pass_through(*std::make_unique<std::list<long, rooted<long>>>(), 10000 * scale,
			    1000000 * scale);
}

static long root_lists_on_two_threads(long scale)
{
	long theirs = 0;
	std::thread other([&] { run_attached([&] { theirs = root_lists(scale); }); });
	long ours = root_lists(scale);

	other.join();
	return ours + theirs;
}

static std::atomic<long> destroyed;

struct resource {
	long value;

	~resource()
	{
		destroyed.fetch_add(1, std::memory_order_relaxed);
	}
};

/* A stale word may keep a few. */
static long destructors(long scale)
{
	const long count = 200000 * scale;

	for (long i = 0; i < count; i++) {
		resource *volatile object = make_finalized<resource>(i);

		drop(object);
	}
	finish_destructors();
	return destroyed > count - 100;
}

static const struct {
	const char *name;
	long (*run)(long scale);
} workloads[] = {
	{ "make", trees },
	{ "make_finalized", destructors },
	{ "vector", vectors },
	{ "string", strings },
	{ "list", lists },
	{ "map", maps },
	{ "unordered_map", hash_maps },
	{ "list of roots", root_lists },
	{ "list of roots, 2 threads", root_lists_on_two_threads },
	{ "unordered_map of roots", root_hash_maps },
};

/* getrusage would count the parent's, from before exec. */
static long peak_kib()
{
	std::ifstream status("/proc/self/status");
	long peak = 0;

	for (std::string word; status >> word;)
		if (word == "VmHWM:")
			status >> peak;
	return peak;
}

int main(int argc, char **argv)
{
#ifdef LIBGC
	GC_INIT();
	GC_allow_register_threads();
#endif
	for (const auto &workload : workloads) {
		if (argc != 3)
			std::puts(workload.name);
		if (argc != 3 || std::strcmp(workload.name, argv[1]) != 0)
			continue;

		const auto start = std::chrono::steady_clock::now();
		const long checksum = workload.run(std::atol(argv[2]));
		const std::chrono::duration<double, std::milli> time =
			std::chrono::steady_clock::now() - start;

		std::printf("%.1f %ld %ld\n", time.count(), peak_kib(), checksum);
		return 0;
	}
	return argc == 3;
}
