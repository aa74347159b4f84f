/* SPDX-License-Identifier: GPL-2.0 */
#include "vcpu.h"

void raise_nmi(struct vcpu *vcpu);
bool remember(struct vcpu *vcpu, uint32_t info, uint64_t addr, void *ip, enum memsim_kind kind);
void instrument_accesses(struct qemu_tb *tb);
void instrument_nest(struct qemu_tb *tb);
