// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in
/* Transfers are half done when collections come. Only objects point to the buffers of some. */
#include "beside.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PIECES = 512, PIECE = 2048, TOTAL = PIECES * PIECE, LARGE = 32 << 20 };

static void await_pauses(void)
{
	for (unsigned long goal = count_pauses() + 3; count_pauses() < goal;)
		usleep(200);
}

static void fill(char *bytes, size_t offset, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)((offset + i) % 251);
}

static bool is_filled(const char *bytes, size_t offset, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != (char)((offset + i) % 251))
			return false;
	return true;
}

/* The far end of a socket. Returns NULL if all was right. */
static void *read_slowly(void *socket)
{
	char piece[PIECE];
	bool is_right = true;

	for (size_t i = 0; i < PIECES; i++) {
		if (i % 64 == 0)
			await_pauses();
		is_right &= recv((int)(long)socket, piece, PIECE, MSG_WAITALL) == PIECE &&
			    is_filled(piece, i * PIECE, PIECE);
	}
	return is_right ? NULL : socket;
}

static void *write_slowly(void *socket)
{
	char piece[PIECE];

	for (size_t i = 0; i < PIECES; i++) {
		if (i % 64 == 0)
			await_pauses();
		fill(piece, i * PIECE, PIECE);
		if (send((int)(long)socket, piece, PIECE, MSG_NOSIGNAL) != PIECE)
			return socket;
	}
	return NULL;
}

static bool with_peer(void *(*peer)(void *), long (*transfer)(int socket))
{
	pthread_t thread;
	void *failure;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
	    pthread_create(&thread, NULL, peer, (void *)(long)ends[1]))
		abort();

	long size = transfer(ends[0]);

	close(ends[0]);
	pthread_join(thread, &failure);
	return size == TOTAL && !failure;
}

static char *new_whole(void)
{
	char *bytes = new_bytes(TOTAL);

	fill(bytes, 0, TOTAL);
	return bytes;
}

static NOINLINE struct iovec *new_vector(bool is_outgoing)
{
	struct iovec *vector = new_pointers(2 * (size_t)PIECES);

	for (size_t i = 0; i < PIECES; i++) {
		vector[i] = (struct iovec){ new_bytes(PIECE), PIECE };
		fill(vector[i].iov_base, i * PIECE + !is_outgoing, PIECE);
	}
	return vector;
}

static NOINLINE struct mmsghdr *new_message(bool is_outgoing)
{
	struct mmsghdr *message = new_pointers(sizeof(*message) / sizeof(void *));

	message->msg_hdr.msg_iov = new_vector(is_outgoing);
	message->msg_hdr.msg_iovlen = PIECES;
	return message;
}

static long if_received(const struct mmsghdr *message, long size)
{
	for (size_t i = 0; i < PIECES; i++)
		if (!is_filled(message->msg_hdr.msg_iov[i].iov_base, i * PIECE, PIECE))
			return -1;
	return size;
}

static long by_write(int socket)
{
	return write(socket, new_whole(), TOTAL);
}

static long by_send(int socket)
{
	return send(socket, new_whole(), TOTAL, 0);
}

/* Texts that are too long for the interposer's stack, with a zero byte before each run. */
static long by_dprintf(int socket)
{
	char run[251];
	long done = 0;

	fill(run, 1, sizeof(run));
	for (size_t i = 0; i < TOTAL / (5 * sizeof(run)); i++)
		done += dprintf(socket, "%1$c%2$s%1$c%2$s%1$c%2$s%1$c%2$s%1$c%2$s", 0, run);
	return done < 0 ? -1 : done + write(socket, new_whole() + done, TOTAL - done);
}

static long by_writev(int socket)
{
	struct iovec *vector = new_vector(true);

	wipe_stack();
	return writev(socket, vector, PIECES);
}

static long by_sendmsg(int socket)
{
	struct mmsghdr *message = new_message(true);

	wipe_stack();
	return sendmsg(socket, &message->msg_hdr, 0);
}

static long by_sendfile(int socket)
{
	int file = memfd_create("source", 0);

	return write(file, new_whole(), TOTAL) < 0 ? -1 :
						     sendfile(socket, file, &(off_t){ 0 }, TOTAL);
}

static long by_recv(int socket)
{
	char *bytes = new_bytes(TOTAL);
	long size = recv(socket, bytes, TOTAL, MSG_WAITALL);

	return is_filled(bytes, 0, TOTAL) ? size : -1;
}

static long by_recvmsg(int socket)
{
	struct mmsghdr *message = new_message(false);

	wipe_stack();
	return if_received(message, recvmsg(socket, &message->msg_hdr, MSG_WAITALL));
}

static long by_recvmmsg(int socket)
{
	struct mmsghdr *message = new_message(false);

	wipe_stack();
	if (recvmmsg(socket, message, 1, MSG_WAITALL, NULL) != 1)
		return -1;
	return if_received(message, message->msg_len);
}

#define DEFINE(name, peer)                         \
	static bool in_##name(void)                \
	{                                          \
		return with_peer(peer, by_##name); \
	}

DEFINE(write, read_slowly)
DEFINE(send, read_slowly)
DEFINE(dprintf, read_slowly)
DEFINE(writev, read_slowly)
DEFINE(sendmsg, read_slowly)
DEFINE(sendfile, read_slowly)
DEFINE(recv, write_slowly)
DEFINE(recvmsg, write_slowly)
DEFINE(recvmmsg, write_slowly)

/* These never wait, but stop early for any signal. */
static bool in_long_reads(void)
{
	char *bytes = malloc(LARGE);
	bool is_right = read(open("/dev/zero", O_RDONLY), bytes, LARGE) == LARGE &&
			getrandom(bytes, LARGE / 2, 0) == LARGE / 2;

	free(bytes);
	return is_right;
}

int main(void)
{
	static const struct side_case cases[] = {
		NAMED(in_write),      NAMED(in_send),	 NAMED(in_writev),  NAMED(in_sendmsg),
		NAMED(in_sendfile),   NAMED(in_recv),	 NAMED(in_recvmsg), NAMED(in_recvmmsg),
		NAMED(in_long_reads), NAMED(in_dprintf),
	};

	start();
	return run_beside_collections(cases, COUNT(cases));
}
