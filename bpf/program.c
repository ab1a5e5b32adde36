// SPDX-License-Identifier: MIT
#include "program.h"

#include "text.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

EMBED(bpf_code, BUILD_DIR "/bpf/tracer.bpf.o");

static struct bpf_object *object;
static struct ring_buffer *ring;
static record_handler *handle_record;
static uint64_t read_until;

/* Once loaded, libbpf would warn of each file that has no probes. */
static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return !ring && level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

int program_check_machine(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV },
				      { .code = BPF_JMP | BPF_EXIT } };
	int trial;

	syscall(SYS_capget, &header, sets);
	if (!(sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN)))
		return complain(
			"tracing needs privilege (CAP_SYS_ADMIN): run it as root, with sudo");
	if (access(KERNEL_BTF, R_OK))
		return complain("no BTF at " KERNEL_BTF
				": tracing needs /sys mounted, and a kernel "
				"built with CONFIG_DEBUG_INFO_BTF");
	trial = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, 2, NULL);
	if (trial < 0)
		return complain("the kernel refuses BPF (%m): tracing needs the privilege of the "
				"machine's root, which a user namespace or a container may lack");
	close(trial);
	return 0;
}

static int map_fd(const char *name)
{
	return bpf_object__find_map_fd_by_name(object, name);
}

struct bpf_program *program_named(const char *name)
{
	return bpf_object__find_program_by_name(object, name);
}

static int on_record(void *context, void *record, size_t size)
{
	const struct span *span = record;

	(void)context, (void)size;
	handle_record(span);
	/* A flood must not keep the caller from its signals. */
	return span->end > read_until ? -EAGAIN : 0;
}

static int configure(size_t ring_size, bool report_new_files)
{
	struct settings settings = { .started = now_ns(), .ring_size = ring_size };
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace))
		return -1;
	settings.pid_namespace = namespace.st_ino;
	return bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"),
					  &settings, sizeof(settings)) ||
	       bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "ring"), ring_size) ||
	       bpf_program__set_autoload(program_named("on_mapping"), report_new_files);
}

/* Links are never destroyed: they last as long as the tracer. */
static int attach_hook(const char *name)
{
	struct bpf_program *program = program_named(name);

	if (!bpf_program__attach(program))
		return complain("cannot attach to %s: %m", bpf_program__section_name(program));
	return 0;
}

static int attach_to_counter(enum perf_sw_ids counter)
{
	struct perf_event_attr each = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(each),
					.config = counter,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_ADDR };

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int event = syscall(SYS_perf_event_open, &each, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
		bool is_offline = event < 0 && errno == ENODEV;

		if (!is_offline && (event < 0 || !bpf_program__attach_perf_event(
							 program_named("on_fault_counted"), event)))
			return complain("cannot watch page faults: %m");
	}
	return 0;
}

int program_load(size_t ring_size, bool report_new_files, record_handler *handler)
{
	handle_record = handler;
	libbpf_set_print(print_libbpf);
	object = bpf_object__open_mem(bpf_code, bpf_code_end - bpf_code, NULL);
	if (!object || configure(ring_size, report_new_files) || bpf_object__load(object))
		return complain("cannot load the BPF program, which needs Linux 6.1 or later: %m");
	if (attach_hook("on_switch") || attach_hook("on_exit") || attach_hook("on_exec") ||
	    (report_new_files && attach_hook("on_mapping")))
		return -1;
	ring = ring_buffer__new(map_fd("ring"), on_record, NULL, NULL);
	return ring ? 0 : complain("cannot map the ring buffer: %m");
}

int program_watch_faults(void)
{
	static bool has_tried, has_failed;

	if (!has_tried)
		has_failed = attach_to_counter(PERF_COUNT_SW_PAGE_FAULTS_MIN) ||
			     attach_to_counter(PERF_COUNT_SW_PAGE_FAULTS_MAJ) ||
			     attach_hook("on_user_fault") || attach_hook("on_kernel_fault");
	has_tried = true;
	return has_failed ? -1 : 0;
}

int program_ring_fd(void)
{
	return map_fd("ring");
}

void program_read(void)
{
	read_until = now_ns();
	ring_buffer__consume(ring);
}

uint64_t program_counter(enum counter counter)
{
	uint32_t key = counter;
	uint64_t value = 0;

	bpf_map_lookup_elem(map_fd("counters"), &key, &value);
	return value;
}

/*
 * The copy races with the process's probes and may mix two pauses. It is still safe to print: each
 * name's last byte is always NUL, and the count of phases never passes their room.
 */
void program_for_each_open_pause(void (*visit)(const struct pause *pause))
{
	int map = map_fd("processes");
	struct process_key key, *previous = NULL;
	struct process process;

	for (; !bpf_map_get_next_key(map, previous, &key); previous = &key) {
		uint64_t now = now_ns();

		if (bpf_map_lookup_elem(map, &key, &process) || process.stage != STAGE_PAUSED ||
		    !process.pause.span.begin || process.pause.span.begin > now)
			continue;
		process.pause.span.end = now;
		visit(&process.pause);
	}
}

enum verdict program_verdict(const struct file_key *file)
{
	uint32_t verdict = VERDICT_NONE;

	bpf_map_lookup_elem(map_fd("verdicts"), file, &verdict);
	return verdict;
}

void program_set_verdict(const struct file_key *file, enum verdict verdict)
{
	uint32_t value = verdict;

	if (verdict == VERDICT_NONE)
		bpf_map_delete_elem(map_fd("verdicts"), file);
	else
		bpf_map_update_elem(map_fd("verdicts"), file, &value, BPF_ANY);
}

int program_for_each_mapping(pid_t pid, void (*visit)(const struct mapping *mapping))
{
	/* Static, so that their padding is zero: libbpf and the kernel check it. */
	static union bpf_iter_link_info which;
	static const struct bpf_iter_attach_opts options = { sizeof(options), &which,
							     sizeof(which) };

	which.task.pid = pid == EVERY_PROCESS ? 0 : pid;

	struct bpf_link *link = bpf_program__attach_iter(program_named("list_code"), &options);
	int list = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	struct mapping mappings[64];
	ssize_t size;

	if (list < 0)
		complain("cannot list mapped files: %m");
	bpf_link__destroy(link);
	if (list < 0)
		return -1;
	/* EAGAIN: a long stretch of mappings had none to list. */
	while ((size = read(list, mappings, sizeof(mappings))) > 0 || (size && errno == EAGAIN))
		for (ssize_t i = 0; i < size / (ssize_t)sizeof(*mappings); i++)
			visit(&mappings[i]);
	close(list);
	return 0;
}
