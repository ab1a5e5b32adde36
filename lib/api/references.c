// SPDX-License-Identifier: MIT
#include "api/objects.h"
#include "concurrent/referrers.h"
#include "concurrent/weak_cycle.h"
#include "os/os.h"

static int check_model(const char *call, const struct pgc_ref *model)
{
	uintptr_t data = (uintptr_t)model->data;

	if (points_into(heap_range(), data) && data != address_of(data))
		return fail(EINVAL, "%s: the data, %p, has a tag above its address", call,
			    model->data);
	if (model->queue && !is_own_object(call, model->queue, TYPE_QUEUE))
		return -1;
	if (model->kind == REF_EPHEMERON && check_slot_value(call, (void *)model->value))
		return -1;
	return check_object(call, (void *)model->referent) || check_slot_value(call, model->data);
}

int reference_fill(const char *call, struct pgc_ref *ref, const struct pgc_ref *model)
{
	HOLD_HEAP_LOCK;
	if (check_model(call, model) || references_add(ref, model))
		return -1;
	reference_hold((uintptr_t)ref, relocation_hold);
	return 0;
}

struct pgc_ref *reference_new(const char *call, const struct pgc_ref *model)
{
	struct pgc_ref *ref = new_own_object(call, TYPE_REF);

	return ref && !reference_fill(call, ref, model) ? ref : NULL;
}

static pgc_ref *new_of_kind(const char *call, enum ref_kind kind, void *object, void *value,
			    pgc_queue *queue, void *data)
{
	return reference_new(
		call, &(struct pgc_ref){ .queue = queue,
					 .data = data,
					 .referent = (uintptr_t)object,
					 .value = (uintptr_t)value,
					 .last_read = kind == REF_SOFT ? references_now() : 0,
					 .kind = kind });
}

pgc_ref *pgc_soft_new(void *object, pgc_queue *queue, void *data)
{
	return new_of_kind(__func__, REF_SOFT, object, NULL, queue, data);
}

pgc_ref *pgc_weak_new(void *object, pgc_queue *queue, void *data)
{
	return new_of_kind(__func__, REF_WEAK, object, NULL, queue, data);
}

pgc_ref *pgc_phantom_new(void *object, pgc_queue *queue, void *data)
{
	return new_of_kind(__func__, REF_PHANTOM, object, NULL, queue, data);
}

pgc_ref *pgc_ephemeron_new(void *key, void *value, pgc_queue *queue, void *data)
{
	return new_of_kind(__func__, REF_EPHEMERON, key, value, queue, data);
}

void *pgc_ref_get(pgc_ref *ref)
{
	if (!is_own_object(__func__, ref, TYPE_REF) || ref->kind >= REF_PHANTOM)
		return NULL;

	uintptr_t referent = weak_cycle_referent(ref);

	if (ref->kind == REF_SOFT)
		weak_cycle_note_read(ref, referent);
	return (void *)referent;
}

void *pgc_ephemeron_value(const pgc_ref *ephemeron)
{
	if (!is_own_object(__func__, ephemeron, TYPE_REF))
		return NULL;
	if (ephemeron->kind != REF_EPHEMERON)
		return fail_null(EINVAL, "%s: the reference is no ephemeron", __func__);

	/* It is alive if the key still is afterwards. */
	void *value = (void *)load_acquire(ephemeron->value);

	return weak_cycle_referent(ephemeron) ? value : NULL;
}

void *pgc_ref_data(const pgc_ref *ref)
{
	return is_own_object(__func__, ref, TYPE_REF) ? ref->data : NULL;
}

void pgc_ref_clear(pgc_ref *ref)
{
	if (!is_own_object(__func__, ref, TYPE_REF) || ref->kind > REF_PHANTOM)
		return;
	/* The value first: no pause keeps that of a cleared ephemeron up to date. */
	WRITE_ONCE(ref->value, 0);
	store_release(ref->referent, 0);
}

pgc_queue *pgc_queue_new(void)
{
	return new_own_object(__func__, TYPE_QUEUE);
}

pgc_ref *pgc_queue_take(pgc_queue *queue, int timeout_ms)
{
	uint64_t deadline = timeout_ms < 0 ? OS_FOREVER :
			    timeout_ms	   ? os_now_ns() + timeout_ms * NS_PER_MS :
					     0;
	uint32_t enqueued;

	if (!is_own_object(__func__, queue, TYPE_QUEUE) || world_attach())
		return NULL;
	do {
		HOLD_HEAP_LOCK;
		enqueued = READ_ONCE(references_enqueued);
		if (queue->first)
			return references_dequeue(queue);
	} while (os_await_change(&references_enqueued, enqueued, deadline));
	return fail_null(EAGAIN, "the queue is empty");
}
