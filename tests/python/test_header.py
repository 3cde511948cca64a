"""The package keeps up with covey.h, and documents what it offers."""

import ast
import inspect
import re
import unittest

import covey
from covey import _core, _errors

from support.tool import ROOT, run

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/covey.h").read_text(), flags=re.DOTALL)

# The functions that the extension module does not call, and what Python has instead.
UNBOUND = {
    "covey_status_name": "an exception's class",
    "covey_attach_device": "attach_cuda; an adapter runs under the job's lock, so it is for C",
    "covey_op_name": "Op.name",
    "covey_test": "Request.test, by covey_poll, since Python may use a request again",
    "covey_wait_all": "wait_all, likewise",
    "covey_wait_any": "wait_any, likewise",
    "covey_split": "covey_split_start, which Ctrl-C can interrupt",
    "covey_duplicate": "covey_duplicate_start, likewise",
    "covey_subgroup": "covey_subgroup_start, likewise",
}


def constants(enum):
    body = re.search(rf"enum {enum} {{(.*?)}}", HEADER, re.DOTALL)[1]
    return {name: int(value) for name, value in re.findall(r"COVEY_(\w+) = (-?\d+)", body)}


class Header(unittest.TestCase):
    def test_every_function_is_bound_or_has_a_reason(self):
        declared = set(re.findall(r"\b(covey_\w+)\(", HEADER))
        symbols = run("nm", "--dynamic", "--undefined-only", _core.__file__).stdout
        self.assertEqual(declared - set(re.findall(r"covey_\w+", symbols)), set(UNBOUND))

    def test_the_constants_are_the_headers(self):
        for kind, enum, prefix in (
            (covey.DType, "covey_dtype", ""),
            (covey.Op, "covey_op", ""),
            (covey.Health, "covey_health", "HEALTH_"),
            (covey.ChangeKind, "covey_change_kind", "CHANGE_"),
            (covey.RankState, "covey_rank_state", "RANK_"),
            (covey.Priority, "covey_priority", "PRIORITY_"),
        ):
            expected = {k: v for k, v in constants(enum).items() if "USER_OP" not in k}
            self.assertEqual({prefix + item.name: item.value for item in kind}, expected)
        for dtype in covey.DType:
            self.assertEqual(covey.Memory(8, 1, dtype).nbytes, dtype.itemsize)
        for name in "ANY_PEER", "NO_PEER":
            self.assertIn(f"#define COVEY_{name} ({getattr(covey, name)})", HEADER)
        self.assertIn(f'#define COVEY_VERSION "{covey.__version__}"', HEADER)

    def test_every_status_has_its_exception(self):
        renamed = {"timeout": "timedout", "system": "systemfailure"}
        for name, status in list(constants("covey_status").items())[1:]:
            word = name.removeprefix("ERR_").replace("_", "").lower()
            kind = type(_errors.error_for(status, "", -2)).__name__
            self.assertEqual(kind.lower().removesuffix("error"), renamed.get(word, word))
            self.assertIn(kind, covey.__all__)

    def test_the_stub_lists_what_the_module_has(self):
        statements = ast.parse((ROOT / "python/covey/_core.pyi").read_text()).body
        names = {
            getattr(s, "name", s.target.id if hasattr(s, "target") else "_") for s in statements
        }
        public = {name for name in names if name[0] != "_"}
        self.assertEqual(public, {name for name in dir(_core) if name[0] != "_"})

    def test_everything_public_has_a_docstring(self):
        items = [getattr(covey, name) for name in covey.__all__]
        for kind in covey.Comm, covey.Request, covey.Call, covey.Compressor:
            items += [item for name, item in inspect.getmembers(kind, callable) if name[0] != "_"]
        self.assertEqual([item for item in items if callable(item) and not item.__doc__], [])


if __name__ == "__main__":
    unittest.main()
