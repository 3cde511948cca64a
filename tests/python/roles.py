"""What the processes of rig.Processes do: `roles.py ROLE [ARGUMENT...]`.

They use the standard library's arrays, which shows that the package needs no NumPy.
"""

import ctypes
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
from array import array

import covey


def say(*words):
    os.write(1, f"= {' '.join(map(str, words))}\n".encode())


def pause():
    os.read(0, 1)


def total(comm):
    number = array("q", [comm.rank + 1])
    comm.allreduce(number)
    return number[0]


def failure(call, *arguments):
    try:
        call(*arguments)
    except (covey.Error, covey.Left, KeyboardInterrupt) as error:
        return f"{type(error).__name__} {getattr(error, 'ranks', ())}"
    return "no failure"


def interrupted(call, *arguments):
    """No thread is made to give up the GIL, so the signal is sent only once the call has."""
    package, caller = os.path.dirname(covey.__file__), threading.get_ident()

    def press():
        while not sys._current_frames()[caller].f_code.co_filename.startswith(package):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1000)
    threading.Thread(target=press).start()
    return failure(call, *arguments)


def get_ready():
    say("ready")
    pause()


def hold_the_gil(seconds):
    """Rank 1 does, while rank 0 waits and has a handler of rank 1's wanting the GIL."""
    world = covey.init(handlers={1: lambda call: None}, use_logging=True, log="debug")
    world.barrier()
    if world.rank == 1:
        ctypes.PyDLL(None).sleep(int(seconds))
    else:
        world.rpc(1, 1)
    say(total(world))


def wait_for_the_dead():
    world = covey.init()
    say(total(world))
    if world.rank > 0:
        pause()
    say(failure(total, world))


def press_ctrl_c():
    world = covey.init()
    group, other = world.duplicate(), world.duplicate()
    data = bytearray(1 << 20)
    get_ready()
    if world.rank == 1:
        world.send(b"late", 0)
        world.send(b"later", 0)
        say(failure(other.barrier), total(group))
        return
    for call, *arguments in (world.recv, data, 1), (other.allreduce, data):
        say(interrupted(call, *arguments))
        data.append(0)  # A BufferError, if Covey still held it.
    request = world.start.recv_message(1)
    say(interrupted(request.wait), interrupted(covey.wait_any, [request]))
    say(bytes(request.wait().data), bytes(world.recv_message(1).data), total(group))


def press_ctrl_c_while_forming():
    say(interrupted(covey.init))


def handle_a_signal():
    """A handler that does not raise may call Covey, and the wait goes on."""
    world = covey.init()
    signal.signal(signal.SIGALRM, lambda *_: world.send(b"alarm", 0))
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    say(bytes(world.recv_message(0).data))


def fork():
    world = covey.init()
    group = world.duplicate()
    pending = [world.start.recv_message(1 - world.rank)]
    world.send(b"kept", world.rank, tag=1)
    kept = [world.recv_message(world.rank, tag=1)]
    child = os.fork()
    if child == 0:
        say(failure(total, world), failure(pending[0].wait), bytes(kept[0].data))
        pending.clear()
        kept.clear()
        group.close()
        with covey.init(size=1, rank=0) as own:
            say(total(own))
        sys.exit()  # Runs atexit and the finalizers.
    status = os.waitpid(child, 0)[1]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    world.send(b"after", 1 - world.rank)
    say(status, bytes(pending[0].wait().data), total(group))


def load_data():
    import torch

    world = covey.init()
    samples = torch.arange(8.0) + world.rank
    sums = []
    for batch in torch.utils.data.DataLoader(samples, 4, num_workers=2):
        world.allreduce(batch)
        sums += batch.int().tolist()
    say(sums)


def exit_untidily():
    """Rank 0 neither waits nor closes, and still has threads inside Covey."""
    world = covey.init()
    if world.rank == 1:
        pause()
        say(bytes(world.recv_message(0).data))
        try:
            world.recv(None, 0)
        except covey.PeerLostError as error:
            say(error)
        return
    world.start.recv(bytearray(8), 1).add_done_callback(lambda done: say(failure(done.wait)))
    world.start.recv(bytearray(8), 1)
    threading.Thread(target=failure, args=(world.duplicate,), daemon=True).start()
    world.send(b"last words", 1)


def end_as_a_forked_process():
    """Rank 0 is a child of `multiprocessing`, and does not close."""

    def run():
        world = covey.init()
        if world.rank == 1:
            failure(world.recv, None, 0)
            say(world.health(0).name)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()


def ask_during_a_reduction():
    """The reduction holds its job's lock, and gets the GIL back only if the question yields it."""
    inside, asking = threading.Event(), threading.Event()

    def wait_for_the_question(a, _):
        inside.set()
        asking.wait()
        return a

    def reduce(world):
        op = world.define_op(wait_for_the_question if world.rank == 0 else min, covey.DType.U8)
        world.allreduce(bytearray(8), op=op)

    worlds = covey.init_local(2)
    for world in worlds:
        threading.Thread(target=reduce, args=(world,)).start()
    inside.wait()
    sys.setswitchinterval(1000)
    asking.set()
    say(worlds[0].world_rank(1))


def raise_in_a_reduction():
    world = covey.init()
    op = world.define_op(lambda a, b: a if world.rank == 0 else total(world), covey.DType.U8)
    group = world.duplicate()
    with world:
        failure(lambda: world.allreduce(bytearray(8), op=op))
        say(failure(group.barrier))


def members(comm):
    return [comm.member_id(rank) for rank in range(comm.size)]


def outlive():
    """Its state's version counts steps. After each pause it resizes, or recovers if it must."""
    changes = queue.SimpleQueue()
    world = covey.init(on_change=changes.put)
    signal.signal(signal.SIGTERM, lambda *_: (world.leave(), say("leaving")))
    steps = 0
    while True:
        state, steps = world.share_any_state(
            None if world.joined and not steps else b"weights", steps
        )
        say(bytes(state), steps, members(world), total(world))
        steps += 1
        pause()
        try:
            new = world.resize()
        except covey.Left:
            return say("left")
        except covey.PeerLostError:
            new = world.recover()
            change = changes.get()
            say(
                change.kind.name,
                change.member,
                change.rank in world.lost_ranks(),
                world.health(0).name,
            )
        if new:
            with world:
                world = new


def blame_two():
    changes = queue.SimpleQueue()
    world = covey.init(on_change=changes.put)
    say(total(world))
    changes.get(), changes.get()
    try:
        total(world)
    except covey.PeerLostError as error:
        say(sorted(error.ranks), total(world.recover()))


def press_ctrl_c_while_meeting():
    world = covey.init()
    group, state = world.duplicate(), bytearray(b"mine")
    get_ready()
    if world.rank == 0:
        say(interrupted(group.share_state, state, 1), state.pop(), interrupted(world.recover))
    say(total(world.recover()))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
