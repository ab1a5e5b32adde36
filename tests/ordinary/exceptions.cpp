// SPDX-License-Identifier: MIT
// build: g++ -O2
// build: clang++ -O1
// on: default moving drop-in after-libc
/* An exception has the only pointer to an object, at each stage of its life. */
#include "texts.h"

#include <exception>
#include <future>
#include <memory>
#include <stdexcept>

static long wrong;

struct error {
	char *text;

	explicit error(const char *what) : text(new_lone_text(what))
	{
	}

	~error()
	{
		wrong += strcmp(text, "overwritten") == 0;
	}
};

struct slow_error : error {
	NOINLINE slow_error() : error("constructed")
	{
		overwrite_garbage();
	}
};

struct collects_at_end {
	~collects_at_end()
	{
		overwrite_garbage();
	}
};

static NOINLINE void fail(const char *what)
{
	throw error(what);
}

template <typename Function> static NOINLINE void expect(const char *what, Function function)
{
	try {
		collects_at_end while_unwinding;

		function();
		wrong++;
	} catch (const error &caught) {
		overwrite_garbage();
		wrong += check_text("exception", caught.text, what);
	}
}

static void fail_again()
{
	try {
		fail("rethrown");
	} catch (...) {
		expect("inner", [] { fail("inner"); });
		throw;
	}
}

static void fail_nested()
{
	try {
		try {
			fail("nested");
		} catch (...) {
			std::throw_with_nested(std::runtime_error("outer"));
		}
	} catch (const std::exception &outer) {
		overwrite_garbage();
		std::rethrow_if_nested(outer);
	}
}

static NOINLINE std::exception_ptr capture(const char *what)
{
	try {
		fail(what);
	} catch (...) {
		return std::current_exception();
	}
	return nullptr;
}

static void rethrow_later(std::exception_ptr exception)
{
	overwrite_garbage();
	std::rethrow_exception(std::move(exception));
}

static void fail_in_future()
{
	std::promise<void> promise;

	promise.set_exception(capture("future"));
	overwrite_garbage();
	promise.get_future().get();
}

static NOINLINE std::exception_ptr make(const char *what)
{
	return std::make_exception_ptr(error(what));
}

int main()
{
	start();
	expect("thrown", [] { fail("thrown"); });
	expect("constructed", [] { throw slow_error(); });
	expect("rethrown", fail_again);
	expect("nested", fail_nested);
	expect("captured", [] { rethrow_later(capture("captured")); });
	expect("made", [] { rethrow_later(make("made")); });
	expect("future", fail_in_future);
	return report(wrong);
}
