// SPDX-License-Identifier: MIT
/* The kernel stores to roots that have cards, also through pins, which bypass the page tables. */
#include "support/root_tables.h"

#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include "heap/cards.h"
#include "os/system_call.h"
#include "thread/world.h"

#include <fcntl.h>
#include <liburing.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static void the_kernel_stores(void)
{
	uint64_t **table = new_table();
	int file = new_file();

	send_samples(file);
	for (size_t i = 0; i < SAMPLES; i++)
		CHECK(pread(file, table + sample(i), sizeof(void *), sample(i) * sizeof(void *)) >
		      0);
	expect_samples_kept(table, 0);
}

static int new_ring(struct io_uring_params *parameters)
{
	/* As liburing does, past the interposer. */
	return os_system_call(SYS_io_uring_setup, 1, (long)parameters, 0, 0, 0, 0);
}

static void pin_a_page(void)
{
	uint64_t **table = new_table();
	int ring = new_ring(&(struct io_uring_params){ 0 });

	if (!has_cards() || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
				    &(struct iovec){ table + SLOTS / 2, OS_PAGE_SIZE }, 1) != 0)
		return;
	for (int i = 0; i < 20; i++)
		CHECK(pages_read_next(table) >= PAGES);
}

/* Some kernels do not count the pins of a privileged process. */
static void pinned_pages_are_always_read(void **state)
{
	(void)state;
	expect_success_without_privilege(OPTIONS, pin_a_page);
}

static no_inline void read_fixed(struct io_uring *ring, int file, uint64_t **slot, size_t i)
{
	struct io_uring_cqe *completion;

	io_uring_prep_read_fixed(io_uring_get_sqe(ring), file, slot, sizeof(*slot),
				 sample(i) * sizeof(*slot), 0);
	CHECK(io_uring_submit(ring) == 1 && io_uring_wait_cqe(ring, &completion) == 0);
	CHECK(completion->res == sizeof(*slot));
	io_uring_cqe_seen(ring, completion);
}

static void a_ring_stores_through_pins(void)
{
	uint64_t **table = new_table();
	int file = new_file();
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0) != 0 ||
	    io_uring_register_buffers(&ring, &(struct iovec){ table, SIZE }, 1) != 0)
		return;
	settle();
	settle();
	send_samples(file);
	for (size_t i = 0; i < SAMPLES; i++)
		read_fixed(&ring, file, table + sample(i), i);
	expect_samples_kept(table, 0);
}

static void expect_no_cards_while_open(uint64_t **table, int descriptor)
{
	if (descriptor < 0 || !has_cards())
		return;
	/* As pinning does. */
	table[SLOTS / 2] = NULL;
	for (int i = 0; i < 5; i++)
		CHECK(pages_read_next(table) >= CHUNK / OS_PAGE_SIZE);
	close(descriptor);
	for (int i = 0; i < 256; i++)
		pgc_collect_young();
	CHECK(pages_read_next(table) == 0);
}

static void descriptors_that_pin_end_the_watch(void)
{
	uint64_t **table = new_table();

	expect_no_cards_while_open(table, open("/proc/self/exe", O_RDONLY | O_DIRECT));
	expect_no_cards_while_open(table, new_ring(&(struct io_uring_params){ 0 }));
}

static void so_does_asynchronous_io(void)
{
	uint64_t **table = new_table();

	syscall(SYS_io_setup, 1, &(unsigned long){ 0 });
	CHECK(!has_cards());
	store_samples(table, 100);
	expect_samples_kept(table, 100);
}

/*
 * Some calls pin their buffer, and store to it after a harvest has taken its card. To drop the card
 * after the store comes to the same.
 */

static uint64_t **slot; /* the last of a page */
static pgc_ref *witness;

static uint64_t *new_witnessed_number(void)
{
	uint64_t *number = new_number(7);

	CHECK((witness = pgc_weak_new(number, NULL, NULL)));
	return number;
}

static void harvest_past_the_store(void)
{
	if (!range_contains(heap_range(), (uintptr_t)slot)) {
		ranges_lock();
		drop_cards_of(slot + 1 - PAGE_SLOTS, OS_PAGE_SIZE);
		ranges_unlock();
		return;
	}
	HOLD_HEAP_LOCK;
	barrier_harvest_part(heap.barrier, heap_range(), heap_table_open(1, card_size()), true);
}

static int ends[2];

static void *receive(void *unused)
{
	CHECK(recv(ends[0], slot, 2 * sizeof(*slot), MSG_WAITALL) == 2 * sizeof(*slot));
	return unused;
}

static void *receive_in_blocking_region(void *unused)
{
	return pgc_blocking(receive, unused);
}

/* The second word goes to the next page. */
static void send_number_to(pthread_t receiver)
{
	uint64_t *number = new_witnessed_number(), *none = NULL;

	CHECK(write(ends[1], &number, sizeof(number)) == sizeof(number));
	while (READ_ONCE(*slot) != number)
		sleep_ms(1);
	harvest_past_the_store();
	CHECK(write(ends[1], &none, sizeof(none)) == sizeof(none));
	join(receiver);
}

long __real_os_system_call(long number, long a, long b, long c, long d, long e, long f);

long __wrap_os_system_call(long number, long a, long b, long c, long d, long e, long f)
{
	const long result = __real_os_system_call(number, a, b, c, d, e, f);

	if (number == SYS_process_vm_writev)
		harvest_past_the_store();
	return result;
}

enum call { PARKED_READ, BLOCKING_READ, UNATTACHED_READ, REMOTE_WRITE, CALLS };

static void *store_by_call(void *call)
{
	if ((uintptr_t)call == REMOTE_WRITE) {
		uint64_t *number = new_witnessed_number();
		const struct iovec from = { &number, sizeof(number) }, to = { slot, sizeof(*slot) };

		CHECK(syscall(SYS_process_vm_writev, gettid(), &from, 1, &to, 1, 0) > 0);
	} else if ((uintptr_t)call == UNATTACHED_READ) {
		send_number_to(spawn_unseen(receive, NULL));
	} else {
		send_number_to(spawn(call ? receive_in_blocking_region : receive, NULL));
	}
	return NULL;
}

static no_inline void check_slot(void)
{
	CHECK(pgc_ref_get(witness) == *slot);
}

/* Each number is made on a thread that ends, and so leaves no other copy. */
static void store_by_each_call(uint64_t **table)
{
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	for (uintptr_t call = 0; call < CALLS; call++) {
		slot = (uint64_t **)align_up((uintptr_t)&table[sample(call + 1)], OS_PAGE_SIZE) - 1;
		join(spawn(store_by_call, (void *)call));
		collect(pgc_collect_young);
		check_slot();
	}
}

static void a_call_pins_a_root(void)
{
	uint64_t **table = new_table();

	if (has_cards())
		store_by_each_call(table);
}

static void a_call_pins_a_slot(void)
{
	uint64_t **volatile array = pgc_new_pointers(SLOTS);

	settle();
	if (cards_are_concurrent())
		store_by_each_call(array);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH(the_kernel_stores, OPTIONS),
		cmocka_unit_test(pinned_pages_are_always_read),
		WITH(a_ring_stores_through_pins, OPTIONS),
		WITH(descriptors_that_pin_end_the_watch, OPTIONS),
		WITH(so_does_asynchronous_io, OPTIONS),
		WITH(a_call_pins_a_root, OPTIONS),
		WITH(a_call_pins_a_slot, OPTIONS),
	};

	return run_suite(tests);
}
