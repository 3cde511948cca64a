"""The shared library exports the functions of the public headers, and nothing else."""

import re
import unittest

from support.tool import BUILD, ROOT, run


def declared():
    """Found by their shape, so that a declaration which forgets COVEY_API counts too."""
    header = "".join(path.read_text() for path in (ROOT / "include").glob("*.h"))
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    return set(re.findall(r"\b(covey_\w+)\(", code))


class Exports(unittest.TestCase):
    def symbols(self, library, *options):
        done = run("nm", "--portability", *options, BUILD / "lib" / library)
        self.assertEqual(done.returncode, 0, done.stderr)
        lines = (line for line in done.stdout.splitlines() if line and not line.endswith(":"))
        return {line.split()[0] for line in lines}

    def test_exports_are_the_declared_functions(self):
        self.assertIn("covey_init", declared())
        self.assertEqual(self.symbols("libcovey.so", "--dynamic", "--defined-only"), declared())

    def test_nothing_of_its_own_is_undefined(self):
        undefined = self.symbols("libcovey.so", "--dynamic", "--undefined-only")
        self.assertEqual({name for name in undefined if name.startswith(("cv_", "covey_"))}, set())

    def test_static_library_keeps_to_its_prefixes(self):
        """Hidden symbols can still clash with those of a program that links statically."""
        names = self.symbols("libcovey.a", "--extern-only", "--defined-only")
        self.assertEqual(declared() - names, set())
        # Compilers and sanitizers add names that start with two underscores.
        self.assertEqual({n for n in names if not n.startswith(("cv_", "covey_", "__"))}, set())


if __name__ == "__main__":
    unittest.main()
