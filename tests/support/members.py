"""Starts processes of tests/programs/member_rank.c, which recover, grow and shrink."""

from support.ranks import Job, all_do

LARGE = 150_001

# Whichever a rank hears of first: the loss, or another rank's recovery.
INTERRUPTED = ("COVEY_ERR_PEER_LOST", "COVEY_ERR_ABORTED")


class ElasticJob(Job):
    """A process's `number` is its member id, and its `address` is where a joiner can find it."""

    program = "member_rank"

    def __init__(self, size, host="127.0.0.1", **settings):
        super().__init__(size, host, **settings)
        self.next_id = size

    def _start_at(self, number, home, port, settings):
        rank = self.start(number, home.prefix if home else (), **{"port": port, **settings})
        rank.address = f"{home.name if home else '127.0.0.1'}:{port}"
        return rank

    def form(self, homes=None):
        ports = [self.port, *(self.reserve_port() for _ in range(1, self.size))]
        homes = homes or [None] * self.size
        ranks = [self._start_at(n, homes[n], ports[n], {}) for n in range(self.size)]
        are_world(ranks)
        return ranks

    def knock(self, *members, home=None, port=None, **settings):
        """Starts a joiner, and assumes that it will be the next to be admitted."""
        places = {"seed": None, "size": None, "rank": None}
        settings = {**places, "join": ",".join(member.address for member in members), **settings}
        self.next_id += 1
        return self._start_at(self.next_id - 1, home, port or self.reserve_port(), settings)

    def admit(self, ranks, *members, **options):
        """Grows `ranks` by a joiner that knocks at `members`, and returns them all."""
        grown = [*ranks, self.knock(*members, **options)]
        tell(ranks, f"grow {len(grown)}")
        are_world(grown)
        return grown


def tell(ranks, *commands):
    for rank in ranks:
        rank.tell(*commands)


def all_say(ranks, command, text):
    tell(ranks, command)
    for rank in ranks:
        said = rank.succeeds()
        rank.check(said == text, f"{command} gave {said!r}, not {text!r}")


def are_world(ranks):
    """Each has just got the communicator of these, in this order."""
    ids = " ".join(str(rank.number) for rank in ranks)
    for place, rank in enumerate(ranks):
        said = rank.succeeds()
        rank.check(said == f"rank {place} of {ids}", f"became {said}, not rank {place} of {ids}")


def ends_with(rank, *statuses):
    result = rank.result()
    rank.check(result.status in statuses, f"expected one of {statuses}, got {result}")
    return result


def work(ranks):
    for command in ("sum", f"sum {LARGE}"):
        all_do(ranks, command)


def recover(ranks):
    """Each finds its communicator broken, and they go on together."""
    tell(ranks, "sum", "recover")
    for rank in ranks:
        ends_with(rank, *INTERRUPTED)
    are_world(ranks)
    work(ranks)


def without(ranks, *gone):
    return [rank for rank in ranks if rank not in gone]
