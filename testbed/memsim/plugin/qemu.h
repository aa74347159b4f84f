/* SPDX-License-Identifier: GPL-2.0 */
/* What memsim needs of QEMU 10.  Debian ships no header for plugins. */
#ifndef MEMSIM_QEMU_H
#define MEMSIM_QEMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QEMU_PLUGIN_VERSION	4
#define CB_NO_REGS		0
#define CB_READS_REGS		1
#define MEM_READ		1
#define MEM_WRITE		2

struct qemu_tb;
struct qemu_insn;
struct qemu_hwaddr;
struct qemu_register;

struct qemu_register_name {
	struct qemu_register *handle;
	const char *name;
	const char *feature;
};

/* GLib's GArray and GByteArray.  QEMU has loaded the library. */
struct glib_array {
	void *data;
	unsigned int len;
};

char *g_array_free(struct glib_array *array, int free_data);
struct glib_array *g_byte_array_new(void);
struct glib_array *g_byte_array_set_size(struct glib_array *array, unsigned int len);

typedef void exec_cb(unsigned int index, void *data);
typedef void mem_cb(unsigned int index, uint32_t info, uint64_t addr, void *data);

void qemu_plugin_reset(uint64_t id, void (*done)(uint64_t id));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*cb)(uint64_t id, struct qemu_tb *tb));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_tb *tb, exec_cb *cb,
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_insn *insn, exec_cb *cb,
					    int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_insn *insn, mem_cb *cb,
				      int flags, int rw, void *data);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_tb *tb);
size_t qemu_plugin_tb_n_insns(const struct qemu_tb *tb);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_tb *tb, size_t i);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_insn *insn);
size_t qemu_plugin_insn_data(const struct qemu_insn *insn, void *buf, size_t len);
struct glib_array *qemu_plugin_get_registers(void);
int qemu_plugin_read_register(struct qemu_register *handle, struct glib_array *buf);
struct qemu_hwaddr *qemu_plugin_get_hwaddr(uint32_t info, uint64_t addr);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct qemu_hwaddr *hwaddr);

/*
 * Not part of the plugin interface, which cannot raise an interrupt.  QEMU
 * exports these for its modules; without them the dynamic linker refuses the
 * plugin.
 */
#define CPU_INTERRUPT_NMI	0x200

struct qemu_cpu;

extern __thread struct qemu_cpu *current_cpu __attribute__((tls_model("initial-exec")));
struct qemu_cpu *qemu_get_cpu(int index);
void cpu_interrupt(struct qemu_cpu *cpu, int mask);
void async_run_on_cpu(struct qemu_cpu *cpu,
		      void (*work)(struct qemu_cpu *cpu, void *data), void *data);

#endif /* MEMSIM_QEMU_H */
