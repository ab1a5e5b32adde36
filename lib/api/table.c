// SPDX-License-Identifier: MIT
/*
 * The weak-keyed table. Each call first unlinks the entries that the collector has cleared.
 *
 * What a call cannot do without, it allocates outside the lock: a full heap waits for finalizers
 * and calls the program's handler, and either may want the table.
 *
 * A fork cannot wait for a table's lock, under which the program's functions run. So the child
 * makes a new one, and must find the table whole: a fork holds the heap lock, under which entries
 * are linked and unlinked, and waits for the rehashings that have begun.
 */
#include "api/table.h"
#include "api/objects.h"
#include "concurrent/weak_cycle.h"

enum { MIN_BUCKET_BITS = 3 };

static unsigned int forks; /* changes only while the process has one thread */
static unsigned int rehashings; /* rises only under the heap lock */

void tables_fork_prepare(void)
{
	for (unsigned int steps = 0; load_acquire(rehashings);)
		os_spin(&steps);
}

void tables_fork_child(void)
{
	forks++;
}

static struct pgc_ref **bucket_of(const pgc_table *table, uint64_t hash)
{
	return &table->buckets[hash_word(hash, table->bucket_bits)];
}

static struct pgc_ref **link_after(struct pgc_ref *entry)
{
	return (struct pgc_ref **)&entry->data;
}

static void link_entry(pgc_table *table, struct pgc_ref *entry)
{
	SET_SLOT(*link_after(entry), *bucket_of(table, entry->hash));
	SET_SLOT(*bucket_of(table, entry->hash), entry);
}

static void unlink_entry(pgc_table *table, struct pgc_ref *entry)
{
	struct pgc_ref **link = bucket_of(table, entry->hash);

	while (*link && *link != entry)
		link = link_after(*link);
	if (*link) {
		SET_SLOT(*link, *link_after(entry));
		table->count--;
	}
}

/* If there is no room for new buckets, the old ones will do. */
static void fit_buckets(pgc_table *table)
{
	size_t size = (size_t)1 << table->bucket_bits;
	unsigned int bits = max_size(floor_log2(table->count | 1) + 1, MIN_BUCKET_BITS);

	if (bits == table->bucket_bits || (table->count <= size && table->count >= size / 8))
		return;
	/* A refusal costs full collections, so the count must double or halve before the next. */
	if (bits == table->refused_bits || bits + 1 == table->refused_bits)
		return;

	KEEP_ERRNO;
	struct pgc_ref **old = table->buckets,
		       **fresh = new_without_relief(HEADER_POINTERS, sizeof(void *) << bits, false);

	table->refused_bits = fresh ? 0 : bits;
	if (!fresh)
		return;
	heap_lock();
	__atomic_add_fetch(&rehashings, 1, __ATOMIC_RELAXED);
	heap_unlock();
	SET_SLOT(table->buckets, fresh);
	table->bucket_bits = bits;
	for (size_t i = 0; i < size; i++)
		for (struct pgc_ref *entry = old[i], *next; entry; entry = next) {
			next = *link_after(entry);
			link_entry(table, entry);
		}
	__atomic_sub_fetch(&rehashings, 1, __ATOMIC_RELEASE);
}

static void unlink_cleared(pgc_table *table)
{
	while (READ_ONCE(table->cleared->first)) {
		HOLD_HEAP_LOCK;
		unlink_entry(table, references_dequeue(table->cleared));
	}
}

static void renew_lock(pgc_table *table)
{
	HOLD_HEAP_LOCK;
	if (table->forks != forks) {
		table->lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
		store_release(table->forks, forks);
	}
}

static bool enter(const char *call, pgc_table *table)
{
	if (!is_own_object(call, table, TYPE_TABLE) || world_attach())
		return false;
	if (load_acquire(table->forks) != forks)
		renew_lock(table);
	if (pthread_mutex_lock(&table->lock))
		return !fail(EDEADLK, "%s: this thread is inside a call on the same table", call);
	unlink_cleared(table);
	return true;
}

static void leave(pgc_table *table)
{
	fit_buckets(table);
	pthread_mutex_unlock(&table->lock);
}

pgc_table *pgc_table_new(uint64_t (*hash)(const void *key),
			 bool (*equal)(const void *key, const void *other))
{
	if (!hash != !equal)
		return fail_null(EINVAL, "%s: give both a hash and an equal function, or neither",
				 __func__);

	pgc_table *table = new_own_object(__func__, TYPE_TABLE);
	pgc_queue *cleared = table ? pgc_queue_new() : NULL;
	void *buckets = cleared ? pgc_new_pointers(1 << MIN_BUCKET_BITS) : NULL;

	if (!buckets)
		return NULL;
	*table = (pgc_table){ .hash = hash,
			      .equal = equal,
			      .bucket_bits = MIN_BUCKET_BITS,
			      .forks = forks,
			      .lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP };
	SET_SLOT(table->buckets, buckets);
	SET_SLOT(table->cleared, cleared);
	return table;
}

/* An entry, and its key, which stays alive for as long as this is on the stack. */
struct found {
	uint64_t hash;
	struct pgc_ref *entry;
	void *key;
};

/* Returns false through fail() if the key has no hash. */
static bool find(const char *call, pgc_table *table, const void *key, struct found *found)
{
	*found = (struct found){ 0 };
	if (!key)
		return !fail(EINVAL, "%s: the key is NULL", call);
	found->hash = table->hash ? table->hash(key) : identity_hash(call, key);
	if (!table->hash && !found->hash)
		return false;
	for (struct pgc_ref *entry = *bucket_of(table, found->hash); entry;
	     entry = *link_after(entry)) {
		void *other =
			entry->hash == found->hash ? (void *)weak_cycle_referent(entry) : NULL;

		if (other && (other == key || (table->equal && table->equal(key, other)))) {
			found->entry = entry;
			found->key = other;
			break;
		}
	}
	return true;
}

/* Either may be NULL. */
static void replace_entry(pgc_table *table, struct pgc_ref *old, struct pgc_ref *fresh)
{
	heap_lock();
	if (old)
		unlink_entry(table, old);
	if (fresh) {
		link_entry(table, fresh);
		table->count++;
	}
	heap_unlock();
	if (old)
		pgc_ref_clear(old);
}

/*
 * Returns the key that the table then holds, or NULL through fail(). An ephemeron does not change,
 * so with `replaces` a new one takes the place of any that is found.
 */
static void *insert(const char *call, pgc_table *table, void *key, void *value, bool replaces)
{
	struct pgc_ref *entry = new_own_object(call, TYPE_REF);
	struct found found;

	if (!entry || !enter(call, table))
		return NULL;
	if (find(call, table, key, &found) && (replaces || !found.key)) {
		struct pgc_ref model = { .queue = table->cleared,
					 .referent = (uintptr_t)(found.key ? found.key : key),
					 .value = (uintptr_t)value,
					 .hash = found.hash,
					 .kind = REF_EPHEMERON };

		found.key = reference_fill(call, entry, &model) ? NULL : (void *)model.referent;
		if (found.key)
			replace_entry(table, found.entry, entry);
	}
	leave(table);
	return found.key;
}

int pgc_table_put(pgc_table *table, void *key, void *value)
{
	return insert(__func__, table, key, value, true) ? 0 : -1;
}

void *pgc_table_intern(pgc_table *table, void *key)
{
	return insert(__func__, table, key, NULL, false);
}

void *pgc_table_get(pgc_table *table, const void *key)
{
	struct found found;
	void *value = NULL;

	if (!enter(__func__, table))
		return NULL;
	if (find(__func__, table, key, &found) && found.entry)
		value = (void *)READ_ONCE(found.entry->value);
	PGC_KEEP_ALIVE(found.key);
	leave(table);
	return value;
}

bool pgc_table_remove(pgc_table *table, const void *key)
{
	struct found found;

	if (!enter(__func__, table))
		return false;
	if (find(__func__, table, key, &found) && found.entry)
		replace_entry(table, found.entry, NULL);
	leave(table);
	return found.entry;
}

size_t pgc_table_count(pgc_table *table)
{
	if (!enter(__func__, table))
		return 0;

	size_t count = table->count;

	leave(table);
	return count;
}

/* Returns an array with room for the keys and a NULL, with the lock held; or NULL without it. */
static void **enter_with_array(const char *call, pgc_table *table)
{
	void **keys = NULL;

	for (size_t room = 0; enter(call, table);) {
		if (table->count < room)
			return keys;
		/* If other threads are adding keys, get ahead of them. */
		room = table->count + 1 + room / 2;
		leave(table);
		keys = pgc_new_pointers(room);
		if (!keys)
			break;
	}
	return NULL;
}

void **pgc_table_keys(pgc_table *table)
{
	void **keys = enter_with_array(__func__, table);

	if (!keys)
		return NULL;
	for (size_t i = 0, count = 0; i < (size_t)1 << table->bucket_bits; i++)
		for (struct pgc_ref *entry = table->buckets[i]; entry; entry = *link_after(entry)) {
			void *key = (void *)weak_cycle_referent(entry);

			if (key)
				SET_SLOT(keys[count++], key);
		}
	leave(table);
	return keys;
}
