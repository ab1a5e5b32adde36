// SPDX-License-Identifier: MIT
// build: g++ -O2 -std=c++20
// build: clang++ -O1 -std=c++20
// on: default moving drop-in verify=1 barrier=mprotect,audit=1
/* Threads wait in each way that C++ has, and are meanwhile handed the only pointer to an object. */
#include "texts.h"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <latch>
#include <new>
#include <shared_mutex>
#include <thread>
#include <vector>

static std::atomic<long> wrong;

struct client {
	std::function<void()> wait;
	std::atomic<char *volatile *> inbox = nullptr;
	pthread_t thread = {};
};

static void *be_client(void *argument)
{
	auto *self = static_cast<client *>(argument);
	char *volatile answer = nullptr;

	self->inbox = &answer;
	self->wait();
	wrong += check_text("answer", answer, "for a waiter");
	return nullptr;
}

static NOINLINE void answer(client &waiter)
{
	*waiter.inbox = new_lone_text("for a waiter");
}

/* A monitor in the heap, which its waiters write to while they count as parked. */
struct monitor {
	std::mutex mutex;
	std::condition_variable condition;
	bool is_open = false;
};

int main()
{
	using namespace std::chrono_literals;

	start();

	auto *door = new (new_bytes(sizeof(monitor))) monitor;
	std::timed_mutex mutex;
	std::shared_mutex shared;
	std::promise<void> promise;
	std::shared_future<void> future = promise.get_future().share();
	std::latch latch(1);
	std::once_flag once;
	std::atomic<int> attempts;
	auto is_open = [door] { return door->is_open; };
	/* The first attempt throws, and so hands the work to a thread that has been waiting. */
	auto initialize = [&] {
		try {
			std::call_once(once, [&] {
				future.wait();
				wrong += !new_bytes(1 << 20);
				if (!attempts++)
					throw 1;
			});
		} catch (int) {
		}
	};
	client clients[] = {
		{ [&] {
			std::unique_lock lock(door->mutex);
			door->condition.wait(lock, is_open);
		} },
		{ [&] {
			std::unique_lock lock(door->mutex);
			while (!door->condition.wait_for(lock, 1ms, is_open))
				;
		} },
		{ [&] { std::lock_guard lock(mutex); } },
		{ [&] { std::unique_lock lock(mutex, 1h); } },
		{ [&] { std::shared_lock lock(shared); } },
		{ [&] { std::unique_lock lock(shared); } },
		{ [&] { future.wait(); } },
		{ [&] { latch.wait(); } },
		{ initialize },
		{ initialize },
	};

	mutex.lock();
	shared.lock();
	for (client &each : clients) {
		pthread_create(&each.thread, nullptr, be_client, &each);
		while (!each.inbox)
			std::this_thread::yield();
	}
	for (client &each : clients) {
		make_garbage(8);
		answer(each);
		wipe_stack();
	}
	overwrite_garbage();
	door->mutex.lock();
	door->is_open = true;
	door->mutex.unlock();
	door->condition.notify_all();
	mutex.unlock();
	shared.unlock();
	promise.set_value();
	latch.count_down();
	for (client &each : clients)
		pthread_join(each.thread, nullptr);
	return report(wrong + (attempts != 2));
}
