/* What a seed makes of a job: its ranks, hosts, settings and weather; and how a rank starts. */
#include <stdio.h>
#include <stdlib.h>

#include "sim/fake_link.h"
#include "sim/program.h"

#define SHM CV_LINK_BIT(CV_LINK_SHM)
#define TCP CV_LINK_BIT(CV_LINK_TCP)
#define QUIC CV_LINK_BIT(CV_LINK_QUIC)

static int pick_host(sim_world *world, int style, int rank, int groups)
{
    switch (style) {
    case 0: /* all together */
        return 0;
    case 1: /* all apart */
        return rank;
    case 2: /* interleaved */
        return rank % groups;
    case 3: /* in blocks */
        return rank / groups;
    case 4: /* three and one */
        return rank % 4 == groups - 1;
    default:
        return (int)sim_below(world, (uint64_t)groups);
    }
}

static void place_ranks(sim_world *world)
{
    int style = (int)sim_below(world, 6), groups = 2 + (int)sim_below(world, 3);
    uint16_t taken[SIM_MAX_RANKS] = {0};
    for (int rank = 0; rank < world->size; rank++) {
        sim_process *process = &world->processes[rank];
        process->host = pick_host(world, style, rank, groups);
        world->hosts += taken[process->host] == 0;
        /* Hosts use the same ports, so a wrong address leads to a wrong rank. */
        taken[process->host]++;
        process->port = rank == 0 ? SIM_SEED_PORT : 40000 + taken[process->host];
    }
    world->bridged = sim_one_in(world, 4);
}

static void force_algorithms(sim_world *world)
{
    static const char *const names[] = {"direct", "sharded", "doubling", "halving", "ring"};
    char *setting = world->settings.algorithm;
    size_t used = 0;
    for (int across = 0; across < 2; across++) {
        if (sim_one_in(world, 3))
            continue;
        size_t choice = across ? 2 + sim_below(world, 3) : sim_below(world, 2);
        world->forced[across] = (sim_counter)(SIM_DIRECT + choice);
        used += (size_t)snprintf(setting + used, CV_ALGORITHM_CAPACITY - used, "%sallreduce:%s",
                                 used ? "," : "", names[choice]);
    }
    static const char *const others[] = {
        "broadcast:chain,reduce:chain,reduce:sharded,scan:chain,"
        "scan:relay,reduce_scatter:ring,allgather:ring",
        "broadcast:pairwise,scan:doubling,reduce_scatter:pairwise,allgather:bruck,"
        "alltoall:bruck,gather:tree,scatter:tree"};
    if (!sim_one_in(world, 3))
        snprintf(setting + used, CV_ALGORITHM_CAPACITY - used, "%s%s", used ? "," : "",
                 SIM_PICK(world, others));
}

static void pick_settings(sim_world *world)
{
    static const size_t segments[] = {64, 64, 64, 72, 128, 200, 256, 1024, 4096};
    static const unsigned links[] = {CV_ALL_LINKS, CV_ALL_LINKS, CV_ALL_LINKS, SHM | TCP,
                                     SHM | QUIC,   TCP | QUIC,   TCP,          QUIC};
    cv_settings *settings = &world->settings;
    cv_settings_init(settings);
    settings->seed = (cv_host_list){1, {{"seed", SIM_SEED_PORT}}};
    settings->size_from = settings->size = world->size;
    if (sim_one_in(world, 3))
        settings->timeout = 8 * CV_SECOND;
    settings->encrypt = sim_one_in(world, 2);
    settings->segment = SIM_PICK(world, segments);
    /* Only with these does an eager frame take the bulk lane. */
    if (world->size <= 4 && sim_one_in(world, 10))
        settings->segment = 40 * CV_KIB;
    settings->links = SIM_PICK(world, links) & CV_PRIVATE_LINKS;
    if (sim_one_in(world, 6))
        world->processes[sim_below(world, (uint64_t)world->size)].cannot_map = true;
    else if (world->hosts == 1 && sim_one_in(world, 4))
        settings->links = SHM;
    static const cv_topology sparse[] = {
        {CV_SHAPE_CIRCLE, 2}, {CV_SHAPE_CIRCLE, 2}, {CV_SHAPE_CIRCLE, 3}, {CV_SHAPE_HYPERCUBE, 0}};
    if (sim_one_in(world, 3))
        settings->topology = SIM_PICK(world, sparse);
    force_algorithms(world);
}

static void pick_weather(sim_world *world)
{
    static const cv_time delays[] = {5 * CV_MICROSECOND, 200 * CV_MICROSECOND, CV_MILLISECOND,
                                     15 * CV_MILLISECOND};
    static const unsigned odds[] = {0, 2, 5, 30}, dooms[] = {0, 1, 2, 8};
    sim_weather *weather = &world->weather;
    weather->longest_delay = SIM_PICK(world, delays);
    weather->short_writes = SIM_PICK(world, odds);
    weather->short_reads = SIM_PICK(world, odds);
    weather->duplicates = 3 * SIM_PICK(world, odds);
    weather->doomed = SIM_PICK(world, dooms);
    weather->resets = 8 + (unsigned)sim_below(world, 8 * (uint64_t)world->size);
    weather->lateness = 2 * CV_SECOND;
}

sim_world *sim_world_create(uint64_t seed, bool verbose)
{
    static const int large[] = {16, 16, 33};
    sim_world *world = calloc(1, sizeof *world);
    world->random.seed = seed;
    world->verbose = verbose;
    world->now = CV_SECOND;
    world->culprit = COVEY_NO_PEER;
    world->patience = 3 * CV_SECOND;
    world->size = sim_one_in(world, 25) ? SIM_PICK(world, large) : 1 + (int)sim_below(world, 9);
    world->founders = world->size;
    world->player = &sim_script_player;
    place_ranks(world);
    pick_settings(world);
    pick_weather(world);

    cv_time spread = sim_up_to(world, 1000) * CV_MILLISECOND;
    for (int rank = 0; rank < world->size; rank++) {
        sim_process *process = &world->processes[rank];
        process->world = world;
        process->rank = rank;
        process->sluggishness = sim_one_in(world, 8) ? 500 * CV_MICROSECOND : 4 * CV_MICROSECOND;
        process->turn_at = CV_NEVER;
        process->act_at = world->now + sim_below(world, spread);
        cv_list_init(&process->pending);
    }
    return world;
}

void sim_world_destroy(sim_world *world)
{
    sim_program_free(world);
    free(world);
}

void sim_world_describe(const sim_world *world)
{
    const cv_settings *settings = &world->settings;
    fprintf(stderr, "  %d ranks on hosts", world->size);
    for (int rank = 0; rank < world->size; rank++)
        fprintf(stderr, " %d%s", world->processes[rank].host,
                world->processes[rank].cannot_map ? "(cannot map)" : "");
    fprintf(stderr, "; links %#x, segment %zu, algorithm \"%s\", culprit %d\n", settings->links,
            settings->segment, settings->algorithm, world->culprit);
    fprintf(stderr, "  topology %u of degree %u\n", settings->topology.shape,
            settings->topology.degree);
}

static void on_log(void *context, covey_log_level level, const char *line)
{
    (void)level;
    sim_note(context, "%s", line);
}

/* The links that covey_init would open. */
static unsigned links_of(const sim_process *process)
{
    unsigned links = process->settings.links;
    if (process->world->size == 1 && !process->world->saga)
        return 0;
    if (process->rank == 0)
        return links | TCP | QUIC;
    return links == SHM ? SHM | TCP : links;
}

static void aim_joiner(sim_process *process, cv_job_config *config, cv_address members[2])
{
    sim_world *world = process->world;
    cv_settings *settings = &process->settings;
    for (int i = 0; i < 2; i++) {
        const sim_process *member = &world->processes[sim_below(world, (uint64_t)world->founders)];
        members[i] = fake_host_address(member->host, member->port);
    }
    settings->join.count = config->seed_count = 2;
    config->seeds = members;
    config->has_seed = false;
    settings->size = 1;
    settings->rank = (int)sim_below(world, (uint64_t)world->founders);
    if (sim_one_in(world, 3))
        settings->origin[CV_SETTING_RANK] = CV_FROM_OPTIONS;
}

void sim_process_start(sim_process *process)
{
    sim_world *world = process->world;
    process->settings = world->settings;
    process->settings.rank = process->rank;
    process->log =
        (cv_log){world->verbose ? COVEY_LOG_DEBUG : COVEY_LOG_OFF, process->rank, on_log, process};

    cv_address seed = fake_host_address(world->processes[0].host, SIM_SEED_PORT);
    cv_address addresses[] = {fake_host_address(process->host, process->port),
                              fake_bridge_address(process->port),
                              cv_address_loopback(CV_FAMILY_IPV4, process->port)};
    if (!world->bridged)
        addresses[1] = addresses[2];
    cv_job_config config = {.settings = &process->settings,
                            .log = &process->log,
                            .now = world->now,
                            .nonce = rng_next(&world->random),
                            .host = {.pid = SIM_FIRST_PID + (uint32_t)process->rank,
                                     .machine = 1 + (uint64_t)process->host,
                                     .network = 1 + (uint64_t)process->host},
                            .key_origin = "simulated",
                            .addresses = addresses,
                            .address_count = CV_COUNT_OF(addresses),
                            .has_seed = world->size > 1,
                            .seeds = &seed,
                            .seed_count = 1,
                            .on_view = world->on_view};
    cv_address members[2];
    if (process->rank >= world->founders)
        aim_joiner(process, &config, members);
    snprintf(config.host.name, sizeof config.host.name, "host-%d", process->host);
    for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
        if (links_of(process) & CV_LINK_BIT(kind))
            config.links[kind] = process->links[kind] = fake_link_create(process, kind);
    }
    process->life = SIM_FORMING;
    process->job = malloc(sizeof *process->job);
    cv_job_start(process->job, &config);
}
