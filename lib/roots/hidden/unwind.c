// SPDX-License-Identifier: MIT
#include "roots/hidden/unwind.h"

#include "os/os.h"
#include "roots/words.h"

#include <link.h>

enum { INDEX_BITS = 12, CACHED = 1 << (INDEX_BITS - 1) };

/* Numbers its keys in the order of their arrival, so that few pages of a cache are touched. */
struct index {
	size_t count;
	uintptr_t keys[CACHED];
	uint16_t buckets[1 << INDEX_BITS]; /* a number plus one, or 0 */
};

/* What the tables say about one instruction. */
struct site {
	bool is_known;
	bool is_simple; /* the CFA is a register plus an offset, and each value lies below it */
	bool involves_scratch; /* if it is simple */
	uint32_t changed; /* the registers that have a rule */
	size_t depth; /* if it is simple: how far below the CFA the lowest value lies */
	const struct profile *profile; /* or NULL, until it is needed */
	struct unwind_function function;
	struct unwind_row row;
};

/* Mapped, because static data is scanned in every pause. */
static struct {
	unsigned long long loads, unloads;
	struct index site_index, profile_index;
	struct site sites[CACHED];
	struct profile profiles[CACHED];
} * cache;

static void index_clear(struct index *index)
{
	index->count = 0;
	memset(index->buckets, 0, sizeof(index->buckets));
}

/* Returns whether the key was there already. A full index forgets everything. */
static force_inline bool index_add(struct index *index, uintptr_t key, size_t *number)
{
	size_t home = hash_word(key, INDEX_BITS), at = home;

	for (; index->buckets[at]; at = (at + 1) % ARRAY_SIZE(index->buckets)) {
		*number = index->buckets[at] - 1;
		if (index->keys[*number] == key)
			return true;
	}
	if (index->count == CACHED) {
		index_clear(index);
		at = home;
	}
	*number = index->count++;
	index->keys[*number] = key;
	index->buckets[at] = *number + 1;
	return false;
}

int unwind_init(void)
{
	cache = cache ?: os_map(sizeof(*cache));
	return cache ? 0 : fail(errno, "cannot map the cache of unwind tables: %m");
}

static int check_generation(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	if (object->dlpi_adds != cache->loads || object->dlpi_subs != cache->unloads) {
		cache->loads = object->dlpi_adds;
		cache->unloads = object->dlpi_subs;
		index_clear(&cache->site_index);
		index_clear(&cache->profile_index);
	}
	return 1;
}

void unwind_refresh(void)
{
	dl_iterate_phdr(check_generation, NULL);
}

uint64_t unwind_generation(void)
{
	return cache->unloads;
}

/* Nearly all of compiled code is simple, and is unwound with one test of the stack's bounds. */
static void classify(struct site *site)
{
	const struct unwind_row *row = &site->row;
	const uint32_t pc = 1u << site->function.return_column;

	site->is_simple = site->is_known && !site->function.is_signal_return &&
			  row->cfa.kind == RULE_REGISTER && row->cfa.base != context_abi.pc &&
			  site->changed & pc && !(site->changed >> context_abi.sp & 1);
	if (!site->is_simple)
		return;
	site->involves_scratch = (site->changed | 1u << row->cfa.base) & context_abi.scratch;
	for (uint32_t left = site->changed; left; left &= left - 1) {
		const struct unwind_rule rule = row->registers[__builtin_ctz(left)];

		site->is_simple &= rule.kind == RULE_AT_CFA && rule.offset <= -WORD;
		site->depth = max_size(site->depth, -(intptr_t)rule.offset);
	}
}

static no_inline void read_site(struct site *site, uintptr_t pc)
{
	struct unwind_rows rows;

	*site = (struct site){ 0 };
	if (!unwind_find_function(pc, &site->function))
		return;
	for (unwind_rows_begin(&rows, &site->function); !site->is_known && unwind_rows_next(&rows);)
		site->is_known = range_contains(rows.row.code, pc);
	site->row = rows.row;
	for (unsigned int i = 0; i < CONTEXT_REGISTERS; i++)
		site->changed |= (uint32_t)(site->row.registers[i].kind != RULE_UNCHANGED) << i;
	classify(site);
}

/* Like its caller: under ASan, gcc would poison `number` in a frame that nothing cleans. */
reads_any_memory static force_inline struct site *site_at(uintptr_t pc)
{
	size_t number;

	if (unlikely(!index_add(&cache->site_index, pc, &number)))
		read_site(&cache->sites[number], pc);
	return &cache->sites[number];
}

static no_inline void find_profile(struct site *site)
{
	const size_t count = cache->profile_index.count;
	size_t number;

	if (!index_add(&cache->profile_index, site->function.code.start, &number))
		profile_function(&site->function, &cache->profiles[number]);
	/* The index was full, and has begun again. */
	if (cache->profile_index.count < count)
		for (size_t i = 0; i < cache->site_index.count; i++)
			cache->sites[i].profile = NULL;
	site->profile = &cache->profiles[number];
}

struct step {
	const struct context *context;
	struct stacks stacks;
	struct frame *frame;
	uintptr_t cfa;
	bool failed;
};

static uintptr_t load(struct step *step, uintptr_t address)
{
	uintptr_t value = 0;

	step->failed |= !stacks_read(step->stacks, address, &value, sizeof(value));
	step->frame->read.start = min_size(step->frame->read.start, address);
	step->frame->read.end = max_size(step->frame->read.end, address + sizeof(value));
	return value;
}

static uintptr_t register_value(const struct step *step, unsigned int number)
{
	step->frame->involves_scratch |= context_abi.scratch >> number & 1;
	return number == context_abi.pc ? step->context->pc : step->context->registers[number];
}

/* The operations that compilers use to realign a frame, and linkers to describe a PLT. */
enum {
	OP_DEREF = 0x06,
	OP_AND = 0x1a,
	OP_PLUS = 0x22,
	OP_PLUS_UCONST,
	OP_SHL,
	OP_GE = 0x2a,
	OP_LIT0 = 0x30,
	OP_LIT31 = 0x4f,
	OP_BREG0 = 0x70,
	OP_BREG31 = 0x8f,
};

static uintptr_t evaluate(struct step *step, int32_t offset)
{
	struct bytes entry = step->frame->function->entry;

	bytes_take(&entry, offset);

	struct bytes code = bytes_take(&entry, bytes_uleb(&entry));
	uintptr_t stack[8] = { step->cfa }, *top = stack;

	while (code.at < code.end) {
		const uint8_t operation = bytes_unsigned(&code, 1);
		const bool has_room = top != &stack[ARRAY_SIZE(stack) - 1], has_two = top != stack;
		const uintptr_t last = *top, left = has_two ? top[-1] : 0;

		if (operation >= OP_LIT0 && operation <= OP_LIT31 && has_room)
			*++top = operation - OP_LIT0;
		else if (operation >= OP_BREG0 && operation <= OP_BREG31 && has_room)
			*++top = register_value(step, operation - OP_BREG0) + bytes_sleb(&code);
		else if (operation == OP_DEREF)
			*top = load(step, last);
		else if (operation == OP_PLUS_UCONST)
			*top += bytes_uleb(&code);
		else if (operation == OP_PLUS && has_two)
			*--top = left + last;
		else if (operation == OP_AND && has_two)
			*--top = left & last;
		else if (operation == OP_SHL && has_two)
			*--top = last < 64 ? left << last : 0;
		else if (operation == OP_GE && has_two)
			*--top = (intptr_t)left >= (intptr_t)last;
		else
			bytes_fail(&code);
	}
	step->failed |= code.failed;
	return *top;
}

static force_inline uintptr_t follow(struct step *step, struct unwind_rule rule)
{
	switch (rule.kind) {
	case RULE_AT_CFA:
		return load(step, step->cfa + rule.offset);
	case RULE_CFA:
		return step->cfa + rule.offset;
	case RULE_REGISTER:
		return register_value(step, rule.base) + rule.offset;
	case RULE_AT_EXPRESSION:
		return load(step, evaluate(step, rule.offset));
	case RULE_EXPRESSION:
		return evaluate(step, rule.offset);
	default:
		return 0;
	}
}

static no_inline enum unwind_result follow_rules(const struct site *site,
						 const struct context *context,
						 struct stacks stacks, struct frame *frame)
{
	const unsigned int return_column = site->function.return_column;
	struct step step = { context, stacks, frame, 0, false };
	struct context *caller = &frame->caller;

	frame->read = (struct range){ context->sp, context->sp };
	frame->involves_scratch = site->changed & context_abi.scratch;
	frame->end = step.cfa = follow(&step, site->row.cfa);
	if (site->row.registers[return_column].kind == RULE_UNDEFINED)
		return UNWIND_OUTERMOST;

	caller->registers[context_abi.sp] = step.cfa;
	for (uint32_t left = site->changed; left; left &= left - 1) {
		int number = __builtin_ctz(left);

		caller->registers[number] = follow(&step, site->row.registers[number]);
	}
	if (step.failed || !(site->changed >> return_column & 1))
		return UNWIND_LOST;
	caller->pc = caller->registers[return_column];
	caller->sp = caller->registers[context_abi.sp];

	/* Only an interrupted function can be without a frame, as vfork is. */
	bool advances = step.cfa > context->sp || (step.cfa == context->sp && context->interrupted);

	return advances && step.cfa <= stacks_from(stacks, context->sp).end &&
			       caller->sp >= step.cfa ?
		       UNWIND_STEPPED :
		       UNWIND_LOST;
}

/* `stand_in` is for a caller that needs no profile, or else NULL. */
reads_any_memory static force_inline enum unwind_result describe(const struct context *context,
								 struct stacks stacks,
								 struct frame *frame,
								 const struct profile *stand_in)
{
	/* A call may be its function's last instruction. */
	struct site *site = site_at(context->pc - !context->interrupted);
	const struct range above = stacks_from(stacks, context->sp);
	struct context *caller = &frame->caller;

	if (unlikely(!site->is_known))
		return UNWIND_LOST;
	frame->function = &site->function;
	if (unlikely(site->function.is_signal_return)) {
		*frame = (struct frame){ &site->function, .end = context->sp };
		return context_from_signal_frame(caller, context, above) ? UNWIND_STEPPED :
									   UNWIND_LOST;
	}
	if (unlikely(!stand_in && !site->profile))
		find_profile(site);
	frame->profile = stand_in ?: site->profile;
	frame->saved = site->changed & context_abi.preserved;
	frame->changed = site->changed | 1u << context_abi.sp;
	if (unlikely(!site->is_simple))
		return follow_rules(site, context, stacks, frame);

	const uintptr_t cfa = context->registers[site->row.cfa.base] + site->row.cfa.offset;

	if (unlikely(cfa > above.end || cfa < above.start + site->depth))
		return follow_rules(site, context, stacks, frame);
	for (uint32_t left = site->changed; left; left &= left - 1) {
		int number = __builtin_ctz(left);

		caller->registers[number] = word_at(cfa + site->row.registers[number].offset);
	}
	frame->read = (struct range){ context->sp, cfa };
	frame->involves_scratch = site->involves_scratch;
	frame->end = caller->sp = caller->registers[context_abi.sp] = cfa;
	caller->pc = caller->registers[site->function.return_column];
	return UNWIND_STEPPED;
}

reads_any_memory enum unwind_result unwind_describe(const struct context *context,
						    struct stacks stacks, struct frame *frame)
{
	return describe(context, stacks, frame, NULL);
}

reads_any_memory enum unwind_result unwind_to_caller(struct context *context, struct stacks stacks)
{
	static const struct profile unknown;
	struct frame frame;
	enum unwind_result result = describe(context, stacks, &frame, &unknown);

	if (result == UNWIND_STEPPED)
		unwind_leave(context, &frame);
	return result;
}

enum unwind_result unwind_step(const struct context *context, struct stacks stacks,
			       struct frame *frame, struct context *caller)
{
	enum unwind_result result = unwind_describe(context, stacks, frame);

	if (result == UNWIND_STEPPED) {
		*caller = *context;
		unwind_leave(caller, frame);
	}
	return result;
}
