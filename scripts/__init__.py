# SPDX-License-Identifier: GPL-2.0
"""Host tooling behind the Makefile.  See docs/development.md."""
