// SPDX-License-Identifier: GPL-2.0
/*
 * Survive a race in QEMU's multi-threaded TCG.  A store to code drops the translations of that
 * code before it lands, so another CPU may translate the old bytes in between and keep them.
 * When the store ends the patching of a static key, the old byte is an int3, and the kernel dies.
 */

#include <linux/jiffies.h>
#include <linux/kdebug.h>
#include <linux/notifier.h>
#include <linux/percpu.h>
#include <linux/printk.h>

#include <asm/text-patching.h>

/* The last int3 that was really there.  It may belong to the next patching, so it gets one try. */
static DEFINE_PER_CPU(u8 *, memsim_doubted);
static DEFINE_PER_CPU(unsigned long, memsim_doubted_at);

/* A store that changes nothing.  write_cr0() would refuse to clear WP. */
static void memsim_retranslate(u8 *code)
{
	unsigned long cr0 = read_cr0();

	asm volatile("mov %[open], %%cr0; lock orb $0, %[code]; mov %[cr0], %%cr0"
		     : [code] "+m" (*code)
		     : [open] "r" (cr0 & ~X86_CR0_WP), [cr0] "r" (cr0) : "cc");
}

static int memsim_int3(struct notifier_block *block, unsigned long why, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	u8 *code;

	if (why != DIE_INT3 || user_mode(regs))
		return NOTIFY_DONE;
	code = (u8 *)regs->ip - INT3_INSN_SIZE;
	if (READ_ONCE(*code) != INT3_INSN_OPCODE)
		this_cpu_write(memsim_doubted, NULL);
	else if (this_cpu_xchg(memsim_doubted, code) == code &&
		 time_is_after_jiffies(this_cpu_read(memsim_doubted_at) + HZ / 10))
		return NOTIFY_DONE;
	this_cpu_write(memsim_doubted_at, jiffies);
	memsim_retranslate(code);
	regs->ip = (unsigned long)code;
	pr_info("memsim: stale int3 at %pS\n", code);
	return NOTIFY_STOP;
}

static int __init memsim_int3_init(void)
{
	static struct notifier_block block = { .notifier_call = memsim_int3 };

	return register_die_notifier(&block);
}

/* Before the other CPUs start. */
early_initcall(memsim_int3_init);
