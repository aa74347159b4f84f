# SPDX-License-Identifier: GPL-2.0

import os
import pwd
import subprocess
import sys
import unittest

SRC = os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', '..', 'src')


class TestNoHome(unittest.TestCase):
    def test_an_empty_environment_will_do(self):
        code = 'import damo, _damo_sysinfo; print(_damo_sysinfo.sysinfo_file_path)'
        out = subprocess.check_output([sys.executable, '-c', code], cwd=SRC, env={}, text=True)
        self.assertEqual(out.strip(),
                         os.path.join(pwd.getpwuid(os.getuid()).pw_dir, '.damo.sysinfo'))
