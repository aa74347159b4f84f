/* SPDX-License-Identifier: GPL-2.0 */
#include "vcpu.h"

void instrument_tags(struct qemu_tb *tb);
