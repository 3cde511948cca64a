"""A caller or a callee dies or freezes, and those that remain go on serving."""

import unittest

from support import losses, ranks
from support.ranks import BRIEF, on_each_link

ECHO, PARK, DOZE = 1, 2, 3
LARGE = 1_200_007


class Job(ranks.Job):
    program = "serving_rank"


def check_service(caller, callee):
    for size in (8, LARGE):
        caller.do(f"call {callee.number} {ECHO} {size}")
        callee.do(f"call {caller.number} {ECHO} {size}")


def form_and_call_at_once(job):
    """The handlers are in the options, so a callee has them even if it is the last to join."""
    everyone = [job.start(number) for number in range(job.size)]
    for rank in everyone:
        rank.tell(f"call {(rank.number + 1) % job.size} {ECHO} 8")
    for rank in everyone:
        rank.joins()
        rank.succeeds()
    return everyone


class Deaths(unittest.TestCase):
    @on_each_link
    def test_the_callee_dies(self, link):
        with Job(3, **link) as job:
            caller, callee, other = form_and_call_at_once(job)
            callee.do(f"expose {LARGE}")
            other.do(f"get 1 {LARGE}")
            caller.tell(f"call 1 {PARK} {LARGE}")
            callee.logs("parked")
            callee.freeze()
            other.tell(f"put 1 {LARGE}")
            callee.kill()

            gone = f"{callee.name} {losses.EXITED}"
            caller.fails("PEER_LOST", f"{gone}.*; the handler may have run$", 1)
            other.fails("PEER_LOST", f"^put to member 1 failed: {gone}.*; nothing was written$", 1)
            caller.tell(f"call 1 {ECHO} 8", "get 1 8")
            caller.fails("PEER_LOST", f"{gone}.*; the handler did not run$", 1)
            caller.fails("PEER_LOST", f"^get from member 1 failed: {gone}", 1)
            check_service(caller, other)

    @on_each_link
    def test_callers_die(self, link):
        with Job(4, **link) as job:
            answered, callee, unanswered, other = form_and_call_at_once(job)
            answered.tell(f"call 1 {PARK} {LARGE}")
            callee.logs(f"parked {LARGE}")
            answered.freeze()
            callee.do("answer")
            unanswered.tell(f"call 1 {PARK} 8")
            callee.logs("parked 8")
            answered.kill()
            unanswered.kill()

            gone = f"{unanswered.name} {losses.EXITED}"
            callee.tell(f"call 2 {ECHO} 8", "answer")
            callee.fails("PEER_LOST", gone, 2)
            callee.fails("PEER_LOST", f"^reply to rank 2 failed: {gone}", 2)
            check_service(other, callee)

    def test_a_frozen_callee_is_given_up_and_a_slow_one_is_not(self):
        with Job(4, dead_after=f"{BRIEF}s") as job:
            patient, slow, caller, frozen = job.form()
            patient.tell(f"call 1 {DOZE} {BRIEF * 1100}")
            caller.tell(f"call 3 {PARK} 8")
            frozen.logs("parked")
            frozen.freeze()
            caller.fails("PEER_LOST", f"{frozen.name} {losses.SILENT}.*may have run$", 3)
            patient.succeeds()
            check_service(caller, slow)


if __name__ == "__main__":
    unittest.main()
