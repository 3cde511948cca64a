#!/bin/sh
# The guest's first and only process. Each step's output lies between "STEP name" and a line with
# its status, the packets and receives that Soft-RoCE counted, and the bytes and packets of the sockets.
/bin/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/lib
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
ip link set lo up
ip link add wire type veth # BusyBox cannot name the other end
for device in wire veth0; do ip link set $device mtu 4200 up; done
ip address add 192.0.2.1/24 dev wire
rdma link add rxe0 type rxe netdev wire

count() {
    cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts \
        /sys/class/infiniband/rxe0/ports/1/hw_counters/rdma_recvs \
        /sys/class/net/lo/statistics/tx_bytes /sys/class/net/lo/statistics/tx_packets | xargs
}

step() {
    echo "STEP $1"
    shift
    before=$(count)
    "$@" 2>&1
    echo "END $? $before $(count) $(cut -d ' ' -f 1 /proc/uptime)"
}

# Not through `covey run`, which would end the others itself.
outlive() {
    for rank in 0 1 2; do
        if [ -n "$COVEY_RDMA_FILE" ]; then # as under mlx.launch
            env -u COVEY_RDMA_FILE MLX_IBV_DEVICES="$COVEY_RDMA_FILE" MLX_RANK=$rank \
                MLX_JACCL_COORDINATOR=127.0.0.1:7420 guest_rank death &
        else
            COVEY_SEED=127.0.0.1:7420 COVEY_SIZE=3 COVEY_RANK=$rank guest_rank death &
        fi
    done
    wait
}

collectives() {
    for operation in allreduce alltoall broadcast; do
        covey bench $operation -n 3 --sizes 24,1536K --iters 1 --warmup 0 --json || return
    done
}

profile() {
    step "$1 collectives" collectives
    step "$1 others" covey run -n 3 guest_rank others
    step "$1 message" env COVEY_LOG=debug covey run -n 2 guest_rank message
    step "$1 death" outlive
    step "$1 conformance" guest_conformance
}

export COVEY_LINKS=rdma COVEY_KEY=a-key-for-the-guest-alone COVEY_DEAD_AFTER=30s
step devices covey devices --json
profile reliable
echo '[[null, ["rxe0", "rxe0"], "rxe0"], [["rxe0", "rxe0"], null, "rxe0"], ["rxe0", "rxe0", null]]' >/tmp/devices
export COVEY_RDMA_FILE=/tmp/devices
profile thunderbolt
poweroff -f
