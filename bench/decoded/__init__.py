# SPDX-License-Identifier: GPL-2.0
"""The figures of docs/vm.md: address=decoded on this CPU, and in a guest."""
