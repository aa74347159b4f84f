/* SPDX-License-Identifier: GPL-2.0 */
void memsim_account_guest(void);
