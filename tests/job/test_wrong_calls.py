"""A live rank skips a call or makes another, or a call that is stuck is aborted."""

import unittest

from support.ranks import BRIEF, LARGE, SMALL, Job, all_do, on_each_link

# The others' call, the odd rank's, and how an error shows each.
MISMATCHES = (
    (f"allreduce {SMALL}", f"allreduce {SMALL + 1}", f"count={SMALL}", f"count={SMALL + 1}"),
    # By different algorithms, so that the ranks may exchange no data.
    (f"allreduce {LARGE}", "allreduce 1", f"count={LARGE}", "count=1"),
    ("reduce u32 sum 0", "reduce i32 sum 0", "dtype=u32", "dtype=i32"),
    ("reduce u32 sum 0", "reduce u32 max 0", "op=sum", "op=max"),
    ("reduce u32 sum 0", "reduce u32 sum 1", "root=0", "root=1"),
    (f"allreduce {SMALL}", "barrier", "allreduce", "barrier"),
)


class WrongCalls(unittest.TestCase):
    @on_each_link
    def test_a_skipped_call(self, link):
        """Only rank 0 has a limit that can run out, so the others end because it tells them."""
        with Job(4, **link) as job:
            *ranks, absent = job.form()
            all_do([*ranks, absent], f"allreduce {SMALL} 2")
            ranks[0].do(f"patience {BRIEF}")
            named = f"barrier #3 has waited .* for {absent.name}, .* last finished allreduce #2"
            for rank in ranks:
                rank.tell("barrier")
            for rank in ranks:
                rank.fails("TIMEOUT", named, absent.number)

    @on_each_link
    def test_a_mismatch(self, link):
        for usual, odd, usual_value, odd_value in MISMATCHES:
            with Job(4, **link) as job:
                ranks = job.form()
                for rank in ranks:
                    rank.tell(odd if rank.number == 2 else usual)
                for rank in ranks:
                    result = rank.result()
                    self.assertEqual(result.status, "COVEY_ERR_MISMATCH", result)
                    self.assertRegex(result.text, rf"rank 2 \w+ {odd_value}\b")
                    self.assertRegex(result.text, rf"ranks? [013][-,\d ]* \w+ {usual_value}\b")

    def test_a_mismatch_that_only_senders_have_passed(self):
        """The root, which would find it, makes no call. So only their own heartbeats show it."""
        with Job(3, dead_after=BRIEF) as job:
            _, one, other = job.form()
            one.tell("reduce u32 sum 0")
            other.tell("reduce u32 max 0")
            for rank in one, other:
                text = rank.result().text
                self.assertRegex(text, "reduce #1 mismatch")
                self.assertRegex(text, r"rank 1 \w+ op=sum")
                self.assertRegex(text, r"rank 2 \w+ op=max")

    @on_each_link
    def test_an_abort_from_a_second_thread(self, link):
        """Each rank frees a buffer as soon as its call ends, which a sanitizer checks."""
        with Job(4, **link) as job:
            *ranks, absent = job.form()
            stuck = f"allreduce {LARGE}", f"send 3 1 {LARGE}", f"recv 3 1 {LARGE}"
            for call in stuck:
                all_do(ranks, f"start {call}")
            absent.tell(f"recv 0 2 {SMALL}")
            ranks[1].do("abort 200")  # By then the waits have gone to sleep.
            for rank in ranks:
                rank.tell(*["wait"] * len(stuck))
            for rank in [*ranks * len(stuck), absent]:
                rank.fails("ABORTED", "abort", 1)


if __name__ == "__main__":
    unittest.main()
