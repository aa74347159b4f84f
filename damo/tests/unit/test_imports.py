# SPDX-License-Identifier: GPL-2.0

import glob
import os
import subprocess
import sys
import unittest

SRC = os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', '..', 'src')
EACH_FIRST = '''
import sys
for name in sys.argv[1:]:
    for other in sys.argv[1:]:
        sys.modules.pop(other, None)
    __import__(name)
'''


class TestImports(unittest.TestCase):
    def test_any_module_can_be_the_first(self):
        '''Scripts import them by name, and they import each other in circles.'''
        names = [name[:-3] for name in glob.glob('*.py', root_dir=SRC)]
        self.assertIn('_damon', names)
        subprocess.run([sys.executable, '-c', EACH_FIRST, *names], cwd=SRC, check=True)
