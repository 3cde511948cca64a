"""What the survivors must see when a rank is lost, wherever the ranks run."""

from support.ranks import LARGE, SMALL, all_do, pass_around

ALLREDUCE_FIRST = (f"allreduce {SMALL}", "barrier")
BARRIER_FIRST = ("barrier", f"allreduce {LARGE}")

EXITED = "has exited"
SILENT = r"has been silent for \d+\.\d s"


def others(ranks, victim):
    return [rank for rank in ranks if rank is not victim]


def check_loss(ranks, victim, strike, cause, collectives=ALLREDUCE_FIRST):
    """Has every other rank wait for `victim` in each kind of call, and then calls `strike`."""
    survivors = others(ranks, victim)
    lost = victim.number
    calls = [f"recv {lost} 7 {SMALL}", f"send {lost} 7 {LARGE}", *collectives]
    for call in calls[:-1]:
        all_do(survivors, f"start {call}")
    bystander, friend = survivors[0], survivors[-1]
    bystander.do(f"start recv {friend.number} 8 {LARGE}")
    for rank in survivors:
        rank.tell(calls[-1], "wait", "wait", "wait")

    strike(victim)

    def check_failures(failed):
        for rank in survivors:
            for call in failed:
                pattern = rf"^{call.split()[0]} .* failed: {victim.name} {cause}"
                rank.fails("PEER_LOST", pattern, lost)

    check_failures([calls[-1], *calls[:-1]])
    for rank in survivors:
        rank.tell(*calls)
    check_failures(calls)

    friend.do(f"start send {bystander.number} 8 {LARGE}")
    all_do([bystander, friend], "wait")
    pass_around(survivors, SMALL)
    pass_around(survivors[::-1], LARGE)


def check_loss_in_allreduce(ranks, victim, signal_number, cause):
    count = 7 * LARGE
    victim.falter(signal_number, count)
    survivors = others(ranks, victim)
    for rank in survivors:
        # A second round, for a victim that was kept off the core until the first had ended.
        rank.tell(f"allreduce {count} 2")
    for rank in survivors:
        rank.fails("PEER_LOST", rf"^allreduce #\d+ failed: {victim.name} {cause}", victim.number)
    pass_around(survivors, LARGE)


def check_eviction(victim, peer):
    """Thaws a rank that the others have given up."""
    victim.thaw()
    for call in (f"recv {peer.number} 9 {SMALL}", f"send {peer.number} 9 {SMALL}", "barrier"):
        victim.tell(call)
        victim.fails("EVICTED", f"this rank was evicted: {victim.name} {SILENT}", victim.number)
