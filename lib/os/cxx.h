/* SPDX-License-Identifier: MIT */
/* The C++ runtime's definitions of the functions that this library interposes. It links none. */
#pragma once
#include "base/base.h"

/* std::thread::_M_start_thread and ~_State; std::__future_base::_Result_base and its destructor. */
#define CXX_START_THREAD_NAME \
	"_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE"
#define CXX_DESTROY_THREAD_STATE_NAME "_ZNSt6thread6_StateD2Ev"
#define CXX_CONSTRUCT_RESULT_NAME "_ZNSt13__future_base12_Result_baseC2Ev"
#define CXX_DESTROY_RESULT_NAME "_ZNSt13__future_base12_Result_baseD2Ev"

enum cxx_function {
	/* Of the Itanium ABI. Each runtime in a process has its own, and its own state. */
	CXX_ALLOCATE_EXCEPTION,
	CXX_INIT_PRIMARY_EXCEPTION,
	CXX_THROW,
	/* Of libstdc++. Any copy of it will do. */
	CXX_START_THREAD,
	CXX_DESTROY_THREAD_STATE,
	CXX_CONSTRUCT_RESULT,
	CXX_DESTROY_RESULT,
	CXX_FUNCTION_COUNT,
};

/* What the code at `caller` would have reached without this library. It may enter the loader. */
void *os_cxx_function(enum cxx_function function, void *caller);

/* For the interposer `name` itself. */
#define CXX(name, function) \
	((__typeof__(&(name)))os_cxx_function(function, __builtin_return_address(0)))

/* Whether libstdc++ is known to be loaded. */
bool os_cxx_has_threads(void);

/* A live block from operator new. Its end is a guess unless glibc's malloc made it. */
struct range os_cxx_block(uintptr_t start);
/* The same for memory that may not be there. */
struct range os_cxx_block_warily(uintptr_t start);
